"""For CMake: print the default install prefix or, given a prefix, the folder in it that Python searches."""

import site
import sys
from pathlib import Path


def package_folder(prefix: Path) -> Path:
    """Debian's `sysconfig` names folders that are not on the path, so ask `site`."""
    inside = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
    inside = [folder.relative_to(prefix) for folder in inside if folder.is_relative_to(prefix / "lib")]
    return inside[0] if inside else Path("lib", "python{}.{}".format(*sys.version_info), "site-packages")


if len(sys.argv) > 1:
    print(package_folder(Path(sys.argv[1])), end="")
else:
    print("/usr/local" if sys.prefix == "/usr" else sys.prefix, end="")
