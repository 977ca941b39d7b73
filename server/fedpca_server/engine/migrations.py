"""Brings the database of an earlier release up to this one's format."""

import json
import struct
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from fedpca_common.errors import StudyFailedError
from fedpca_common.protocol.plan import Plan
from fedpca_common.storage.database import Database
from fedpca_proto.v1 import plan_pb2
from fedpca_server.engine.store import StudyStore

# Format 1 had a protobuf field for each option, numbered from 5.
_FIELDS = {
    "k": int,
    "method": str,
    "encrypt": bool,
    "center": str,
    "standardize": bool,
    "features": str,
    "tol": float,
    "max_rounds": int,
    "transform": str,
    "match": str,
    "autosomes": int,
    "maf": float,
    "max_missing": float,
    "prune": bool,
    "prune_r2": float,
    "prune_window": int,
}


def _to_format_2(database: Database) -> None:
    for uid, stored in database.query("SELECT uid, plan FROM studies"):
        plan, options = plan_pb2.Plan.FromString(stored), {n: t() for n, t in _FIELDS.items()}
        fields: Any = UnknownFieldSet(plan)
        for field in fields:
            name, kind = list(_FIELDS.items())[field.field_number - 5]
            if kind is float:
                (options[name],) = struct.unpack("<d", struct.pack("<Q", field.data))
            else:
                options[name] = field.data.decode() if kind is str else kind(field.data)
        if options["autosomes"] == 22:
            # It was the default, and so stands in the plans of tables too.
            del options["autosomes"]
        plan.options = json.dumps(options)
        rewritten = Plan.from_proto(plan).to_proto().SerializeToString()
        database.query("UPDATE studies SET plan = ? WHERE uid = ?", rewritten, uid)
    store = StudyStore(database)
    error = StudyFailedError(
        "The coordinator was upgraded while this study was open.", "Create the study again."
    )
    for uid in store.open_uids():
        store.fail(uid, error)


MIGRATIONS = (_to_format_2,)
