"""Where one site's file does not fit the others', the study waits until that site has mended it."""

from fedpca_common.protocol.rounds import Round

#: It may take the place of any question. The sites that it names never answer, and no round
#: follows: a site that joins with other data starts the study afresh.
MEND = Round(
    "mend",
    "only if another site must mend its file, that this one waits",
    {"waits": "u1"},
    {"misfit": "u1[text]"},
    masked=False,
    describes_rows=False,
)
