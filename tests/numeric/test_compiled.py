import os
import subprocess
import sys

# Each process waits for the other between reading the cache's index and writing it.
SAVER = """
import sys, time
from pathlib import Path
import numpy as np
from numba.core.caching import IndexDataCacheFile
from oddsmith.numeric.compiled import kernel

@kernel
def second(x):
    return x[1]

def meet(stage, seconds):
    Path(f"{stage}-{sys.argv[1]}").touch()
    deadline = time.monotonic() + seconds
    while len(list(Path().glob(f"{stage}-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)

def save_index(*arguments, save=IndexDataCacheFile._save_index):
    meet("saving", 2)
    save(*arguments)

IndexDataCacheFile._save_index = save_index
meet("started", 60)
assert second(np.arange(3, dtype=sys.argv[1])) == 1
"""


def test_processes_that_compile_at_once_do_not_share_a_cache_file(tmp_path):
    (tmp_path / "saver.py").write_text(SAVER)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    savers = [subprocess.Popen([sys.executable, "saver.py", kind], **options) for kind in "df"]
    assert [saver.wait() for saver in savers] == [0, 0]
    assert len(list(tmp_path.rglob("saver.second*.nbc"))) == 2
