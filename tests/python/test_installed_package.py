"""Tests of the installed C++ package, from outside the checkout."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import h5py
from support import BUILD_DIRECTORY, SOURCE_DIRECTORY, simulate_capture

PUBLIC_HEADERS = [
    *("backend", "complex", "corpus", "cuda", "error", "evaluation", "export", "features", "frame"),
    *(
        "inference",
        "inputs",
        "log",
        "model",
        "monitor",
        "survey",
        "onnx",
        "ops",
        "packet",
        "payload_statistics",
    ),
    *("receiver", "settings", "simulator", "training"),
]


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


class InstalledPackageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.directory / "usr"
        run_command("cmake", "--install", BUILD_DIRECTORY, "--prefix", cls.prefix)
        cls.library = next(cls.prefix.rglob("librfprint.so"))
        cls.executable = cls.prefix / "bin/rfprint"
        cls.run_in_directory(
            cls.executable, "simulate", "-o", "train", "--devices=3", "--locations=1"
        )
        cls.test_capture = simulate_capture(frames=1, location=1)
        # HDF5 input also checks that the installed programs find their plug-ins.
        with h5py.File(cls.directory / "test.h5", "w") as file:
            file["iq"], file["fs"] = cls.test_capture.samples, 20e6

    @classmethod
    def run_in_directory(cls, *command):
        return run_command(*command, cwd=cls.directory)

    def build_project(self, source_directory):
        copy = shutil.copytree(source_directory, self.directory / source_directory.name)
        run_command("cmake", "-S", copy, "-B", copy / "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run_command("cmake", "--build", copy / "build")
        return copy / "build"

    def compile_source(self, source):
        options = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++", "-"]
        run_command("c++", f"-I{self.prefix}/include", *options, input=source)

    def test_installed_headers_are_the_public_headers(self):
        include_directory = self.prefix / "include"
        headers = [path for path in include_directory.rglob("*") if path.is_file()]
        self.assertCountEqual(
            [str(path.relative_to(include_directory)) for path in headers],
            ["rfprint.hpp", *(f"rfprint/{name}.hpp" for name in PUBLIC_HEADERS)],
        )
        for header in headers:
            for included in re.findall(r"#include (\S+)", header.read_text()):
                self.assertRegex(included, r'^(<\w+>|"rfprint/\w+\.hpp")$', header.name)

    def test_each_header_is_self_contained(self):
        for name in PUBLIC_HEADERS:
            self.compile_source(f"#include <rfprint/{name}.hpp>\n")

    def test_library_exports_only_public_symbols(self):
        public_words = {
            word
            for header in (self.prefix / "include").rglob("*.hpp")
            for word in re.findall(r"\w+", re.sub("//.*", "", header.read_text()))
        }
        symbols = run_command("nm", "-DC", "--defined-only", "-j", self.library).splitlines()
        self.assertIn("rfprint::make_cpu_backend()", symbols)
        for symbol in symbols:
            name = re.match(r"(?:[\w ]+ )?rfprint::([\w:]+)", symbol)
            self.assertTrue(name and set(re.findall(r"\w+", name[1])) <= public_words, symbol)

    def test_binaries_do_not_search_the_current_directory(self):
        binaries = [self.executable, BUILD_DIRECTORY / "rfprint", *self.prefix.rglob("*.so")]
        for binary in [*binaries, *BUILD_DIRECTORY.glob("*.so")]:
            for paths in re.findall(r"path: \[(.*)\]", run_command("readelf", "-d", binary)):
                for path in paths.split(":"):
                    self.assertRegex(path, r"^(/|\$ORIGIN)", binary)

    def test_executable_loads_its_plugins(self):
        self.assertIn("complex64", self.run_in_directory(self.executable, "info", "test.h5"))

    def test_examples_build_and_run(self):
        build_directory = self.build_project(SOURCE_DIRECTORY / "examples")
        output = self.run_in_directory(build_directory / "identify", "train", "test.h5")
        devices = [line.split()[0] for line in output.splitlines()]
        self.assertEqual(devices, self.test_capture.labels)
        self.assertIn("15 frames", self.run_in_directory(build_directory / "receive"))

    def test_released_programs_build_and_run_unchanged(self):
        source_directory = SOURCE_DIRECTORY / "tests/released/version-2-programs"
        build_directory = self.build_project(source_directory)
        output = self.run_in_directory(build_directory / "identify", "train", "test.h5")
        self.assertEqual(output.split(), self.test_capture.labels)
        output = self.run_in_directory(build_directory / "documented_names")
        self.assertEqual(output, "interrupted\n")
        output = run_command(sys.executable, source_directory / "identify.py")
        self.assertRegex(output, r"accuracy (9\d|100)\.\d%")

    def test_manual_examples_compile(self):
        for page in ("cpp.md", "operators.md"):
            text = (SOURCE_DIRECTORY / "docs" / page).read_text()
            examples = re.findall(r"```cpp\n(.*?)```", text, re.DOTALL)
            self.assertTrue(examples, page)
            for example in examples:
                self.compile_source(example)
