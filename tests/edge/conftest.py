import pytest

from codegen.packing import Contents, pack
from edge.bundles.bundle import bundle_id, read_bundle


@pytest.fixture
def variant(valve, user_key, public_key, tmp_path):
    """Makes another bundle of the same valve model, and returns its path and id."""

    def make(name, key=user_key, change=lambda files: None, **fields):
        bundle = read_bundle(valve.bundle, [public_key])
        files = {m: bundle.read(m) for m in bundle.members if m != "manifest.json"} | {name: b""}
        change(files)
        data = pack(Contents(bundle.manifest.model_copy(update=fields), files), key)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name, bundle_id(data)

    return make
