"""The limits of cgroups are read from files laid out as the kernel's are, on a machine of 1 GiB."""

import pytest

from _tenure_run import cgroups

MiB = 2**20
V1 = "88 83 0:37 {} /sys/my\\040groups ro master:2 - cgroup cgroup rw,cpu,memory"
V2 = "30 24 0:26 {} /sys/my\\040groups rw - cgroup2 cgroup2 rw,nsdelegate"


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_machine", lambda: 1024 * MiB)

    def lay_out(membership, mount, files):
        texts = {f"sys/my groups/{name}": text for name, text in files.items()} | {
            "proc/self/cgroup": membership,
            "proc/self/mountinfo": f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}",
            "proc/meminfo": "MemFree:  1024 kB\nMemAvailable:  819200 kB",
        }
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return str(tmp_path)

    return lay_out


@pytest.mark.parametrize(
    ("membership", "mount", "files"),
    [
        ("0::/a/b", V2.format("/"), {"a/b/memory.max": "max", "a/memory.max": 2000}),
        ("0::/", V2.format("/"), {"memory.max": 3000, "memory.high": 2000}),
        ("0::/../elsewhere", V2.format("/"), {"memory.max": 2000, "../elsewhere/memory.max": 1}),
        ("4:cpu,memory:/docker/id\n0::/", V1.format("/docker/id"), {"memory.limit_in_bytes": 2000}),
        ("4:cpu,memory:/docker/id/a", V1.format("/docker/id"), {"a/memory.limit_in_bytes": 2000}),
        (
            "4:cpu,memory:/pod/id",
            V1.format("/pod/id"),
            {
                "memory.limit_in_bytes": 2**63 - 4096,
                "memory.stat": "hierarchical_memory_limit 2000",
            },
        ),
    ],
)
def test_ram_is_the_lowest_limit_of_the_cgroups(membership, mount, files, system):
    assert cgroups.ram(system(membership, mount, files)) == 2000


def test_without_a_limit_auto_is_most_of_the_available_memory(system):
    root = system("0::/", V2.format("/"), {"memory.max": "max"})
    assert (cgroups.ram(root), cgroups.auto_limit(root)) == (1024 * MiB, 600 * MiB)


@pytest.mark.parametrize(
    ("membership", "mount", "limit", "prefix"),
    [("0::/job", V2, "max", ""), ("4:cpu,memory:/job", V1, "limit_in_bytes", "total_")],
)
def test_auto_leaves_out_what_others_hold_but_not_their_cached_files(
    membership, mount, limit, prefix, system
):
    used = {"active_anon": 150, "inactive_anon": 40, "unevictable": 10, "active_file": 300}
    files = {
        f"job/memory.{limit}": 500 * MiB,
        f"memory.{limit}": 600 * MiB,
        "memory.stat": "\n".join(f"{prefix}{name} {mib * MiB}" for name, mib in used.items()),
    }
    assert cgroups.auto_limit(system(membership, mount.format("/"), files)) == 300 * MiB
