"""Which backend, instructions and threads gdfast picks, also where things are missing."""

import os
import shutil
from pathlib import Path

import pytest

import gdfast
from fresh_python import run_code
from gdfast import _core
from gdfast._backends import threads
from samples import X_A, Y_A


def test_auto_takes_the_compiled_core():
    assert gdfast.fit(X_A, Y_A).backend == "cpp"


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_show_config_names_what_is_in_use(capsys, monkeypatch, instruction_set):
    monkeypatch.setenv("GDFAST_INSTRUCTION_SET", instruction_set)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    gdfast.show_config()
    printed = capsys.readouterr().out
    for expected in (f"using {instruction_set}", "threads: 1", "numba", "numpy"):
        assert expected in printed
    assert "did not load" not in printed


def test_an_instruction_set_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("GDFAST_INSTRUCTION_SET", "altivec")
    with pytest.raises(ValueError, match="altivec"):
        gdfast.fit(X_A, Y_A)


@pytest.mark.parametrize(
    ("broken", "chosen", "reasons"),
    [
        (["numba"], "cpp", []),
        (["gdfast._core"], "numba", ["gdfast._core"]),
        (["gdfast._core", "numba"], "numpy", ["gdfast._core", "numba"]),
    ],
)
def test_auto_takes_the_next_backend_and_says_why_once(broken, chosen, reasons):
    printed = run_code(f"""
        import sys, warnings
        sys.modules.update(dict.fromkeys({broken}))
        import gdfast

        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                model = gdfast.fit([0, 1, 2, 3], [1, 3, 2, 6])
        print(model.backend, model.predict([1]).round(6))
        for warning in caught:
            print(warning.message)
        try:
            gdfast.fit([0, 1], [0, 1], backend={"numba" if "numba" in broken else "cpp"!r})
        except ImportError as error:
            print(error)
    """)
    result, *warnings, by_name = printed.splitlines()
    assert result == f"{chosen} [2.3]"
    for warning, module in zip(warnings, reasons, strict=True):
        assert "did not load" in warning
        assert module in warning
    assert "None in sys.modules" in by_name or "not a package" in by_name


def test_numba_works_with_no_writable_cache(tmp_path):
    """A file stands wherever a cache folder could be made, which stops even root."""
    package = tmp_path / "gdfast"
    shutil.copytree(Path(gdfast.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("*.py"):
        (module.parent / "__pycache__").touch()
    nowhere = str(package / "__pycache__" / "cache")
    printed = run_code(
        """
        import sys, warnings
        from importlib.machinery import PathFinder
        sys.meta_path.insert(0, PathFinder)  # ahead of an editable install
        import gdfast

        with warnings.catch_warnings(record=True, action="always") as caught:
            model = gdfast.fit([0, 1, 2, 3], [1, 3, 2, 6], backend="numba")
        assert ["NUMBA_CACHE_DIR" in str(warning.message) for warning in caught] == [True]
        print(model.backend, model.coef.round(6), gdfast.__file__)
        """,
        cwd=tmp_path,
        **dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere),
    )
    assert printed == f"numba [1.4] {package / '__init__.py'}\n"


V1 = {"cpu/box/cpu.cfs_period_us": "100000"}
UNLIMITED = threads.MOST_THREADS


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, UNLIMITED),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ("0::/seen/from/the/host", {"cpu.max": "200000 100000"}, 2),
        ("5:memory:/a\n4:cpu,cpuacct:/box", V1 | {"cpu/box/cpu.cfs_quota_us": "400000\n"}, 4),
        ("4:cpu,cpuacct:/box", V1 | {"cpu/box/cpu.cfs_quota_us": "-1\n"}, UNLIMITED),
        ("0::/", {}, UNLIMITED),
    ],
)
def test_a_containers_quota_is_read(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.cgroup_quota(str(tmp_path), str(tmp_path / "membership")) == expected


@pytest.mark.parametrize(
    ("quota", "variable", "expected"),
    [(2, "", 2), (100, "", 64), (8, "3", 3), (8, "3,2", 3), (8, "16", 8), (8, "0", 8), (8, "x", 8)],
)
def test_threads_default_to_the_tightest_limit(monkeypatch, quota, variable, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(threads, "cgroup_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.choose_threads(None) == expected
    assert threads.choose_threads(12) == 12
