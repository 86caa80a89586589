"""`cmake --install`, the .deb and the tarball, each put outside the checkout and used from there."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, Moraine
from mock_hub import REPOSITORY, MockHub
from programs import need
from server_fixture import running, serve, tiny_model


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def libraries_of(program):
    return dict(re.findall(r"(\S+) => (.+) \(0x", output_of("ldd", program.resolve())))


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return tiny_model(moraine, tmp_path_factory.mktemp("model"), "skewed")


@pytest.fixture(scope="module")
def pack(build_dir, tmp_path_factory):
    def make(generator, pattern):
        folder = tmp_path_factory.mktemp("packages")
        output_of("cpack", "--config", build_dir / "CPackConfig.cmake", "-G", generator, "-B", folder, umask=0o077)
        [package] = folder.glob(pattern)
        return package

    return make


@pytest.fixture(scope="module")
def installed(build_dir, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", build_dir, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def deb(pack):
    need("dpkg-shlibdeps")
    return pack("DEB", "moraine_*_amd64.deb")


@pytest.fixture(scope="module")
def unpacked_deb(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("deb")
    output_of("dpkg-deb", "--extract", deb, root)
    return root / "usr"


@pytest.fixture(scope="module")
def moved_tarball(pack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    output_of("tar", "-xf", pack("TGZ", "moraine-*.tar.gz"), "-C", folder)
    [top] = folder.iterdir()
    return top.rename(folder / "moved elsewhere")


@pytest.mark.parametrize("way", ["installed", "unpacked_deb", "moved_tarball"])
def test_pulls_serves_and_answers(way, request, model, tmp_path):
    program = Moraine(request.getfixturevalue(way) / "bin/moraine")
    with MockHub() as hub:
        hub.files = {"tiny-Q4_0.gguf": model.read_bytes()}
        env = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "XDG_CACHE_HOME": str(tmp_path)}
        assert Path(program("pull", REPOSITORY, env=env, cwd="/").stdout.strip()).is_relative_to(tmp_path)
        with serve(program, REPOSITORY, env=env) as server:
            answer = server.post("/v1/completions", {"prompt": "abc", "max_tokens": 3, "temperature": 0})
            assert answer.json["choices"][0]["text"] == "def"


def test_the_deb_depends_on_each_library_and_belongs_to_root(deb, unpacked_deb):
    depends = {item.split()[0] for item in output_of("dpkg-deb", "--field", deb, "Depends").split(",")}
    assert "ca-certificates" in depends
    needed = re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", unpacked_deb / "bin/moraine"))
    owners = output_of("dpkg-query", "--search", *(f"*/{name}" for name in needed)).splitlines()
    for name in set(needed) - {path.name for path in (unpacked_deb / "lib/moraine/bundled").iterdir()}:
        assert depends & {line.split(":")[0] for line in owners if line.endswith(f"/{name}")}, name
    for line in output_of("dpkg-deb", "--contents", deb).splitlines():
        assert re.match(r"([d-]rw.r-.r-.|lrwxrwxrwx) root/root", line)
    assert (unpacked_deb / "share/zsh/vendor-completions/_moraine").exists()
    assert not [
        name for name in depends if re.match("libfmt|libutf8proc|libwebp|.*cuda|.*hip|.*mpi", name)
    ]  # Releases differ in these.


def with_dependencies(depends, known):
    for name in re.findall(r"(?:^|, )([\w.+-]+)", depends):
        query = ["dpkg-query", "--show", "--showformat=${Depends}", name]
        if name not in known and (found := subprocess.run(query, capture_output=True, text=True)).returncode == 0:
            known.add(name)
            with_dependencies(found.stdout, known)
    return known


def test_the_deb_serves_in_a_root_with_only_the_libraries_that_it_asks_for(deb, model, tmp_path):
    enter = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*enter, "true"], capture_output=True).returncode != 0:
        pytest.skip("This system allows no user namespaces.")
    root = tmp_path / "root"
    output_of("dpkg-deb", "--extract", deb, root)
    packages = with_dependencies(output_of("dpkg-deb", "--field", deb, "Depends"), set())
    for name in output_of("dpkg-query", "--listfiles", *packages).splitlines():
        if re.search(r"^(/usr)?/lib(64|/x86_64-linux-gnu)/[^/]+\.so", name):
            (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, root / name[1:])
    shutil.copy(model, root / "model.gguf")
    (root / "proc").mkdir()

    script = 'mount --rbind /proc "$0/proc" && exec "$1" "$0" /usr/bin/moraine serve /model.gguf --port 0'
    with running([*enter, "sh", "-c", script, root, need("chroot")]) as server:
        answer = server.post("/v1/completions", {"prompt": "abc", "max_tokens": 3, "temperature": 0})
        assert answer.json["choices"][0]["text"] == "def"


def test_the_tarball_uses_its_own_libraries(moved_tarball):
    libraries = libraries_of(moved_tarball / "bin/moraine")
    bundled = {name.split(".")[0] for name, path in libraries.items() if Path(path).is_relative_to(moved_tarball)}
    assert {"libfmt", "libhwloc", "libutf8proc"} <= bundled
    assert not {"libc", "libstdc++", "libcurl", "libcrypto"} & bundled


def test_no_file_of_the_checkout_is_needed(installed):
    for path in (installed / "lib/cmake/Moraine").iterdir():
        assert str(ROOT) not in path.read_text()
    for name in ("bin/moraine", "lib/libmoraine.so"):
        [search_path] = re.findall(r"RPATH +(.*)", output_of("objdump", "-p", installed / name))
        assert all(folder and not Path(folder).is_relative_to(ROOT) for folder in search_path.split(":"))


def test_uninstall_removes_all_that_was_installed_and_nothing_else(installed, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "a prefix", symlinks=True)
    (prefix / "bin/other").touch()
    output_of("make", "-C", ROOT, "uninstall", f"PREFIX={prefix}")
    assert [path.name for path in prefix.rglob("*") if path.is_symlink() or path.is_file()] == ["other"]


def test_the_library_exports_only_its_header(installed):
    symbols = output_of("nm", "--dynamic", "--defined-only", "--demangle", "-j", installed / "lib/libmoraine.so")
    names = {re.split(r"[(\[]", symbol)[0].removeprefix("moraine::") for symbol in symbols.splitlines()}
    members = {"Model", "~Model", "operator=", "chat", "complete", "context", "takes_images"}
    assert names == {"version", *(f"Model::{member}" for member in members)}


def test_the_example_builds_against_the_package_and_both_find_gpu_modules(moved_tarball, model, tmp_path):
    prefix = shutil.copytree(moved_tarball, tmp_path / "prefix", symlinks=True)
    source, build = prefix / "share/doc/moraine/examples/chat", tmp_path / "build"
    output_of("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", build)
    (prefix / "lib/moraine/moraine-damaged.so").write_text("Whoever looks here warns of this file.")

    program = Moraine(prefix / "bin/moraine")("run", model, "-p", "Hello", "--temp", 0, "-n", 200, "--json")
    example = Moraine(build / "chat")(model, input="Hello\n")
    assert example.stdout == json.loads(program.stdout)["text"] + "\n" != "\n"
    assert "moraine-damaged.so" in program.stderr and "moraine-damaged.so" in example.stderr
    assert "absent.gguf" in Moraine(build / "chat")("absent.gguf", status=1).stderr


def test_systemd_accepts_the_unit(installed, tmp_path):
    """systemd looks for a bare program only in the system's folders."""
    unit = (installed / "lib/systemd/system/moraine@.service").read_text()
    copy = tmp_path / "moraine@.service"
    copy.write_text(unit.replace("ExecStart=moraine", f"ExecStart={installed}/bin/moraine"))
    result = subprocess.run([need("systemd-analyze"), "verify", copy], capture_output=True, text=True)
    assert result.returncode == 0 and "moraine@" not in result.stderr, result.stderr
