"""report.html and the figure files.

Every figure is drawn once, in Python, as plain SVG, which goes both into the page and into a file.
The page's script draws nothing of its own: it moves the points, and swaps in axes and legends that
were drawn here. A plotting library would take longer to import than a small study takes to run.
"""
