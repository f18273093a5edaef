"""Real schedulers on loopback. One that cannot be started fails the tests; nothing is skipped."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.grid.user import User, call
from tests.support.processes import REPOSITORY, wait_until

SCRIPTS = REPOSITORY / "condor"
SYSTEM_PYTHON = "/usr/bin/python3"  # The pool's account may be unable to reach any other.
BASHRC = (
    "printf 'Welcome [1]'; echo 'Loading modules' >&2; trap 'echo Goodbye' EXIT; "
    "export SQUEUE_PARTITION=none SBATCH_WAIT=1"
)


@pytest.fixture(scope="session")
def root():
    """A folder that the pool's account can reach, unlike pytest's own."""
    assert os.geteuid() == 0, "the grid tests need root, on Debian"
    os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="grid-", dir="/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def python(root):
    """An interpreter with mwpy installed from this checkout. Its packages are kept in build/."""
    packages, source = REPOSITORY / "build" / "grid-venv", root / "source"
    for name in "mwpy", "apps":  # Other tests may be writing bytecode there.
        shutil.copytree(REPOSITORY / name, source / name, ignore=lambda *_: ["__pycache__"])
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(REPOSITORY / name, source)
    if not packages.exists():
        call(SYSTEM_PYTHON, "-m", "venv", packages)
    call(
        packages / "bin/python",
        "-m",
        "pip",
        "install",
        "--quiet",
        f"{source}[mpi,pex,pulp,pyomo]",
        "scikit-learn",
    )
    # A copy's 20,000 files are slow to write and remove, and new dates would void their bytecode.
    is_same_disk = packages.stat().st_dev == root.stat().st_dev
    call("cp", "-al" if is_same_disk else "-a", packages, root / "venv")
    return root / "venv/bin/python"


@contextlib.contextmanager
def running(script, folder, configuration, variables, prefix=()):
    file = folder.with_suffix(".conf")
    file.write_text(configuration)
    call(*prefix, SCRIPTS / script, "start", folder, file, env=os.environ | (variables or {}))
    try:
        yield folder
    finally:
        call(*prefix, SCRIPTS / script, "stop", folder)


def running_pool(folder, configuration, variables=None):
    return running("condor-pool", folder, configuration, variables)


@contextlib.contextmanager
def running_slurm(folder, configuration="", variables=None, prefix=()):
    with running("slurm-node", folder, configuration, variables, prefix):
        yield {"SLURM_CONF": str(folder / "slurm.conf")}


@pytest.fixture(scope="session")
def slurm(root):
    with running_slurm(root / "slurm") as variables:
        yield variables


@pytest.fixture(scope="session")
def pool(root, slurm):
    configuration = 'MwpyTags = "fast, licensed"\nSTARTD_ATTRS = MwpyTags\n'
    with running_pool(root / "pool", configuration, slurm) as folder:
        yield folder


@pytest.fixture
def user(pool, slurm, python):
    user = User(pool, python, slurm)
    yield user
    user.close()


@pytest.fixture
def flocking_user(root, python):
    """A user whose own pool matches no job, and flocks to one that does."""
    lender = (SCRIPTS / "flock-from.conf").read_text().replace("submit.home.example", "127.0.0.1")
    lender += 'GLIDEIN_Site = "lender"\nSTARTD_ATTRS = GLIDEIN_Site\n'
    with running_pool(root / "lender", lender) as other:
        address = call(other / "bin/condor_config_val", "COLLECTOR_HOST").strip()
        own = (SCRIPTS / "flock-to.conf").read_text().replace("manager.other.example", address)
        with running_pool(root / "borrower", own + "START = false\n") as folder:
            user = User(folder, python, {})
            yield user
            user.close()


@pytest.fixture
def ssh_host(user):
    return start_sshd(user)


def start_sshd(user, address="127.0.0.1", prefix=None):
    """The name of a host in the user's ssh configuration: an sshd of that account's own."""
    folder = user.folder / "ssh"
    user.call("mkdir", "-p", folder / "home", folder / "bin")
    for key in "host", "user":
        user.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    remote = {"HOME": folder / "home", **{name: user.variables[name] for name in User.FORWARDED}}
    exports = " ".join(f"{name}={value}" for name, value in remote.items())
    (folder / "sshd_config").write_text(
        f"ListenAddress {address}:{port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
        f'ForceCommand export {exports}; cd "$HOME"; {BASHRC}; eval "$SSH_ORIGINAL_COMMAND"\n'
    )
    (folder / "known_hosts").write_text(f"[{address}]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host node\nHostName {address}\nPort {port}\nIdentityFile {folder}/user\n"
        f"UserKnownHostsFile {folder}/known_hosts\n"
    )
    # ssh finds a user's configuration by the account's home, which this account lacks.
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {folder}/config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    user.variables["PATH"] = f"{folder}/bin:{user.variables['PATH']}"
    user.start("/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd_config", prefix=prefix)
    answers = [str(user.prefix), "ssh", "node", "true"]
    wait_until(lambda: subprocess.run(answers, env=user.variables).returncode == 0, "sshd")
    return "node"
