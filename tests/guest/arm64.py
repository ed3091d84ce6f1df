"""The arm64 guest: busybox, cross-built programs and an emulated PMU."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from . import cross, rootfs
from .host import require
from .pieces import Recipe, fetch, fetch_root
from .qemu import Machine, boot
from .result import Result

QEMU = "qemu-system-aarch64"
RECIPE = Recipe(
    architecture="arm64",
    kernel_metapackage="linux-image-cloud-arm64",
    modules=("virtio_ring", "virtio", "virtio_mmio", "virtio_blk"),
    sysroot_packages=(
        "libacl1-dev",
        "libbpf-dev",
        "libc6-dev",
        "libcapstone-dev",
        "libcmocka-dev",
        "libcurl4-openssl-dev",
        "libdeflate-dev",
        "libdw-dev",
        "libelf-dev",
        "libiberty-dev",
        "libinih-dev",
        "libjansson-dev",
        "liblzma-dev",
        "libncurses-dev",
        "libprotobuf-c-dev",
        "libseccomp-dev",
        "libsqlite3-dev",
        "libsystemd-dev",
        "libxxhash-dev",
        "libzydis-dev",
        "zlib1g-dev",
    ),
)


class Arm64Guest:
    """Making one fetches its pieces, or raises GuestUnavailable. Each run() boots afresh."""

    def __init__(self) -> None:
        require(QEMU, f"{cross.TRIPLET}-gcc", f"{cross.TRIPLET}-readelf")
        self._pieces = fetch(RECIPE)

    def build(self, source_dir: str | Path, build_dir: str | Path) -> None:
        """Cross-builds a meson project, incrementally. Raises GuestError with the build's log."""
        cross.build_project(self._pieces.sysroot, Path(source_dir), Path(build_dir))

    def compile(
        self, sources: Sequence[str | Path], output: str | Path, flags: Sequence[str] = ()
    ) -> None:
        """Cross-compiles and links C files. Raises GuestError with the compiler's messages."""
        cross.compile_program(self._pieces.sysroot, sources, Path(output), flags)

    def interpreters(self) -> Path:
        """A root with Python and R, from which a test takes the files that it needs."""
        for_r = ("libblas3", "libgomp1", "libicu72", "libpcre2-8-0", "libreadline8", "libtirpc3")
        packages = ("python3.11-minimal", "libbz2-1.0", "liblzma5", *for_r)
        return fetch_root("arm64", packages, alone=("r-base-core",))

    def run(
        self,
        script: str,
        files: Mapping[str, str | Path] | None = None,
        *,
        icount_shift: int | None = 1,
        cpus: int = 1,
        memory_mb: int = 1024,
        timeout: float = 120,
    ) -> Result:
        """Runs `script` as root under busybox's `sh -e`, in a writable working folder.

        `files` maps guest paths, absolute or relative to that folder, to host files or folders.
        The sysroot's libraries that they need come along.

        An instruction takes 2**icount_shift cycles and as many nanoseconds of the guest's time,
        and idle time is skipped. With None, the guest keeps the host's time and has no
        `instructions` event. Counts are exact on one CPU only.

        Raises GuestError if the guest panics, stops early or outlasts `timeout` host seconds.
        """
        placed = rootfs.place(files or {})
        root = rootfs.skeleton(self._pieces, script)
        root.add_files(cross.runtime_files(self._pieces.sysroot, placed.values()))
        root.add_files(placed)

        command = [QEMU, "-machine", "virt", "-cpu", "cortex-a57", "-accel", "tcg,thread=single"]
        if icount_shift is not None:
            command += ["-icount", f"shift={icount_shift},sleep=off"]
        machine = Machine(
            command=command,
            disk_device="virtio-blk-device",
            kernel=self._pieces.kernel,
            kernel_arguments="console=ttyAMA0",
            cpus=cpus,
            memory_mb=memory_mb,
        )
        return boot(machine, root, timeout)
