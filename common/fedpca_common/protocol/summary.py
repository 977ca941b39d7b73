"""What summary.json holds. The coordinator states it, and each site adds its own part."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from fedpca_common.arrays import Array, pack_json, unpack_json
from fedpca_common.errors import ProtocolError

Dropped = Mapping[str, int | Sequence[str]]


#: Marks a field that only some studies have. The file leaves it out where it is None.
_OPTIONAL = {"optional": True}


@dataclass(frozen=True, kw_only=True)
class _Record:
    def as_dict(self) -> dict[str, Any]:
        values = asdict(self)
        for item in fields(self):
            value = getattr(self, item.name)
            if value is None and item.metadata:
                del values[item.name]
            elif isinstance(value, _Record):
                values[item.name] = value.as_dict()
            elif isinstance(value, tuple):
                values[item.name] = list(values[item.name])
        return values


@dataclass(frozen=True)
class Upload:
    round: int
    kind: str
    masked: bool
    bytes: int
    discloses: str


@dataclass(frozen=True, kw_only=True)
class SiteSummary(_Record):
    """About one site alone, where it stays."""

    name: str | None = field(default=None, metadata=_OPTIONAL)
    n_rows: int
    imputed_cells: int
    #: How many rows were set aside, by reason.
    set_aside: Mapping[str, int] | None = field(default=None, metadata=_OPTIONAL)
    clipped_cells: int | None = field(default=None, metadata=_OPTIONAL)
    not_shared: Sequence[str] | None = field(default=None, metadata=_OPTIONAL)
    rare: Sequence[str] | None = field(default=None, metadata=_OPTIONAL)
    dropped: Dropped | None = field(default=None, metadata=_OPTIONAL)
    swapped: int | None = field(default=None, metadata=_OPTIONAL)
    flipped: int | None = field(default=None, metadata=_OPTIONAL)
    #: What the reader left out: counts or names, by reason.
    left_out: Dropped | None = field(default=None, metadata=_OPTIONAL)
    #: The lines of the text to which the site agreed.
    consent: Sequence[str] | None = field(default=None, metadata=_OPTIONAL)
    sent: Sequence[Upload] | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, kw_only=True)
class Summary(_Record):
    study: str
    sites: Sequence[str]
    method: str
    masked: bool
    centering: str
    standardized: bool
    k: int = 0
    n_rows: int = 0
    n_features: int = 0
    refined: bool = False
    rounds: int = 0
    product_rounds: int = 0
    product_columns: int = 0
    agreement: Sequence[float] | None = None
    explained_variance: Sequence[float] | None = None
    explained_variance_ratio: Sequence[float] | None = None
    proven_sin_theta: float | None = None
    residuals: Sequence[float] = ()
    #: Each has a `kind`, its `features` and a `message`. A site makes its own.
    findings: Sequence[Mapping[str, Any]] = ()
    notes: Sequence[str] = ()
    #: Why there are fewer components than were asked for: "budget", "watch" or "deadline".
    stopped: str | None = field(default=None, metadata=_OPTIONAL)
    #: Set where the deadline left only an estimate, beside each component's relative residual.
    unfinished: str | None = field(default=None, metadata=_OPTIONAL)
    component_residuals: Sequence[float] | None = field(default=None, metadata=_OPTIONAL)
    #: With differential privacy: ε, δ, the clipping, and which components are `above_noise`.
    privacy: Mapping[str, Any] | None = field(default=None, metadata=_OPTIONAL)
    #: "robust", "sparse" or "nonnegative", where this is not plain PCA.
    decomposition: str | None = field(default=None, metadata=_OPTIONAL)
    #: Of non-negative components: ‖X − WH‖ / ‖X‖.
    relative_error: float | None = field(default=None, metadata=_OPTIONAL)
    #: Each one's number, pooled size and marking features.
    clusters: Sequence[Mapping[str, Any]] | None = field(default=None, metadata=_OPTIONAL)
    transform: str | None = field(default=None, metadata=_OPTIONAL)
    matched_by: str | None = field(default=None, metadata=_OPTIONAL)
    shared_variants: int | None = field(default=None, metadata=_OPTIONAL)
    ploidy: int | None = field(default=None, metadata=_OPTIONAL)
    related_pairs: int | None = field(default=None, metadata=_OPTIONAL)
    relatedness_line: float | None = field(default=None, metadata=_OPTIONAL)
    long_range_ld: Sequence[str] | None = field(default=None, metadata=_OPTIONAL)
    strands_differ: bool | None = field(default=None, metadata=_OPTIONAL)
    dropped: Dropped | None = field(default=None, metadata=_OPTIONAL)
    imputed_cells: int | None = field(default=None, metadata=_OPTIONAL)
    #: The plan's rule for missing cells, and how often the sites refilled them.
    missing: str | None = field(default=None, metadata=_OPTIONAL)
    refills: int | None = field(default=None, metadata=_OPTIONAL)
    #: The variance along a direction outside the components, and how many of these exceed noise.
    noise_variance: float | None = field(default=None, metadata=_OPTIONAL)
    n_signal: int | None = field(default=None, metadata=_OPTIONAL)
    shrinkage: Sequence[float] | None = field(default=None, metadata=_OPTIONAL)
    bytes_sent: int | None = field(default=None, metadata=_OPTIONAL)
    bytes_received: int | None = field(default=None, metadata=_OPTIONAL)
    #: The version, the plan, the fingerprint and a digest of the site's input.
    provenance: Mapping[str, Any] | None = field(default=None, metadata=_OPTIONAL)
    site: SiteSummary | None = field(default=None, metadata=_OPTIONAL)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def pack(self) -> Array:
        return pack_json(self.as_dict())

    @classmethod
    def unpack(cls, array: Array) -> Self:
        try:
            return cls(**unpack_json(array))
        except TypeError as error:
            raise ProtocolError("The coordinator's summary is malformed.") from error
