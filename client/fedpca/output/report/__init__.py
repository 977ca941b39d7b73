"""report.html and the figure files.

Every figure is drawn in Python, as plain SVG, which goes both into the page and into a file. The
page's scripts only place the points, and swap in axes and legends that were drawn here.
CONTRIBUTING.md says why no charting library does this.
"""
