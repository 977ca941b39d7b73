from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fedpca import RefusedError, StudyFailedError
from fedpca.steps.keyring import Keyring, new_secret
from fedpca_common.arrays import WIDE, pack_json, unpack_json
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import Masker
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.plan import Plan, StudyOptions
from fedpca_common.transport.parcel import Parcel
from fedpca_server.identity.authority import Authority
from fedpca_server.steps.study import sum_answers
from support.memory import MemoryStudy, credentials
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [80] * 4, 400)


def looks_uniform(array):
    """The keys are fresh in each run, so the threshold leaves no room for bad luck."""
    return chisquare(np.bincount(array.reshape(-1).view(np.uint8), minlength=256)).pvalue > 1e-9


@pytest.mark.parametrize(
    "options", [{"method": "one-shot", "encrypt": True}, {}, {"method": "exact"}]
)
def test_one_upload_looks_uniform_and_so_does_a_sum_that_lacks_one(options):
    federation = MemoryStudy(PARTS, k=3, **options)
    federation.run()
    assert all(asked.masked for asked, _ in federation.log[1:])
    tested = 0
    for _, answers in federation.log[1:]:
        uploads = list(answers.values())
        for name in (name for name, array in uploads[0].items() if array.nbytes > 2000):
            assert all(looks_uniform(upload[name]) for upload in uploads)
            assert looks_uniform(sum_answers(uploads[1:])[name])
            tested += 1
    assert tested


def test_no_mask_serves_two_rounds():
    federation = MemoryStudy(PARTS, k=3, method="exact")
    federation.run()
    first, second = (answers["s000"]["product"][:500] for _, answers in federation.log[4:6])
    assert looks_uniform(first - second)


def test_the_mask_is_the_stream_that_the_protocol_page_describes():
    own, other = X25519PrivateKey.generate(), X25519PrivateKey.generate()
    arrays = {"a": np.zeros(3, "u1"), "b": np.zeros(5, "u8"), "c": np.zeros(2**16 + 7, "u4")}
    arrays["d"] = np.zeros(2, WIDE)
    Masker("i", own, {"j": other.public_key()}, b"plan").mask(arrays, 4, b"asked")
    info = b"fedpca mask v1\0\0\0\4asked"
    key = HKDF(hashes.SHA256(), 32, b"plan", info).derive(other.exchange(own.public_key()))
    expected = b""
    for piece, size in enumerate([3 + 40, 2**18, 28 + 128]):
        counter = modes.CTR(piece.to_bytes(12, "big") + b"\0\0\0\2")
        expected += Cipher(algorithms.AES(key), counter).encryptor().update(bytes(size))
    assert b"".join(array.tobytes() for array in arrays.values()) == expected


def test_a_key_that_one_site_has_verified_passes_for_nothing_else():
    plan, later = (Plan.draft("s", ["a", "b", "c"], StudyOptions()) for _ in range(2))
    rings = {site: Keyring(plan, credentials(site), new_secret(), {}) for site in plan.sites}
    keys = {site: unpack_json(ring.announcement()) for site, ring in rings.items()}
    for ring in rings.values():
        ring.admit({"keys": pack_json(keys)})
    elsewhere = replace(credentials("a"), authority=Authority.create().certificate)
    for ring, announced in [
        (rings["a"], keys | {"b": keys["c"]}),
        (rings["a"], keys | {"b": keys["b"] | {"key": keys["c"]["key"]}}),
        (rings["a"], keys | {"b": keys["b"] | {"key": [1]}}),
        (Keyring(later, credentials("a"), new_secret(), {}), keys),
        (Keyring(plan, elsewhere, new_secret(), {}), keys),
    ]:
        with pytest.raises(ProtocolError, match="not signed"):
            ring.admit({"keys": pack_json(announced)})


def test_different_questions_sum_to_noise():
    def tamper(site, question):
        if question.kind != "product" or site != "s000":
            return question
        arrays = question.parcel.arrays()
        return replace(question, parcel=Parcel.pack({**arrays, "block": -arrays["block"]}))

    federation = MemoryStudy(PARTS, k=3, method="exact")
    with pytest.raises(RefusedError):
        federation.run(tamper)
    assert looks_uniform(sum_answers(federation.log[-1][1].values())["product"])


def test_every_site_sees_one_fingerprint_and_no_other_study_has_it():
    prints = []
    for _ in range(2):
        federation = MemoryStudy(PARTS, k=3, method="exact")
        federation.run()
        prints.append({site.keyring.fingerprint for site in federation.sites.values()})
    assert len(prints[0]) == len(prints[1]) == 1
    assert prints[0] != prints[1]


EDGES = st.sampled_from([0, 1, 2**64 - 1, 2**448 - 1, 2**512 - 1]) | st.integers(0, 2**512 - 1)


@given(EDGES, EDGES)
def test_wide_integers_add_like_pythons(first, second):
    total, term = (
        np.frombuffer(bytearray(n.to_bytes(64, "little")), WIDE) for n in (first, second)
    )
    fixedpoint.add(total, term)
    assert int.from_bytes(total.tobytes(), "little") == (first + second) % 2**512


def test_totals_keep_tiny_and_huge_columns_at_an_offset():
    rng, scale = np.random.default_rng(1), np.logspace(-12, 15, 28)
    parts = [(rng.standard_normal((n, 28)) + 1e4) * scale for n in (20, 300)]
    total = sum_answers(
        fixedpoint.encode_moments(np.full(28, len(p)), p.mean(axis=0), len(p) * p.var(axis=0))
        for p in parts
    )
    mean, squares = fixedpoint.decode_moments(np.full(28, 320), total["sums"], total["squares"])
    np.testing.assert_allclose(mean, np.vstack(parts).mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(squares, 320 * np.vstack(parts).var(axis=0), rtol=1e-10)


@pytest.mark.parametrize("value", [3.0, -3.0, np.inf, np.nan])
def test_overflow_is_an_error_and_never_a_clip(value):
    with pytest.raises(StudyFailedError, match="fixed-point"):
        fixedpoint.encode(np.array([0.5, value]))
