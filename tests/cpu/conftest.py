import pytest


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    """Give each test an empty kernel cache."""
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"
