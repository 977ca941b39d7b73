"""The site's side of a study, with no network and no disk: what it answers, and what not."""
