"""The result so far goes to the sites, which score their rows for the steps that follow."""

from fedpca_common.protocol.rounds import Notice, Step

EMBEDDING = Notice("embedding", "the components, before the rounds that use scores")
STEP = Step("embedding.scores", (), (EMBEDDING,))
