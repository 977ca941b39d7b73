"""The first site sends the others a seed that the coordinator cannot read."""

from fedpca_common.protocol.rounds import Notice, Round, Step

SEED = Round(
    "seed",
    "its row count and, from the first site, a secret sealed for each of the others",
    {"rows": "u8", "sealed": "u8[m,6]"},
    describes_rows=False,
)
POOL = Notice("pool", "the pooled row count, and the sealed secret")
STEP = Step("secret.seed", (SEED,), (POOL,))
