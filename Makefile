# Each target installs what it lacks, then hands over to CMake. docs/contributing/building.md has the details.
#
#   make            build/moraine
#   make run        chat with a small model, or with MODEL=...
#   make install    into /usr/local, or PREFIX=...; make uninstall takes it out again
#   make package    a .deb and a tarball in build/packages
#   make package-windows   a zip and an installer in build-windows/packages
#   make release    all four with every GPU target, and their checksums, in build-release/files
#   make test       all tests that need no GPU, the quick ones first
#   make test-quick only those that need no large download
#   make test-gpu   the tests and the benchmarks on this machine's GPU

MODEL = HuggingFaceTB/SmolLM2-135M-Instruct
BUILD = build
PREFIX = /usr/local
# For example GPU=sm_89,gfx1201. The build folder remembers it, as it does OPTIONS, which are CMake's.
GPU =
OPTIONS =
# Further arguments for the two test runners, such as CTEST="-R Tokenizer" PYTEST="-k template".
CTEST =
PYTEST =
# What the ready-made packages have code for. NVIDIA's driver compiles compute_90 for later cards.
ALL_GPUS = sm_61,sm_75,sm_80,sm_86,sm_89,sm_90,sm_120,compute_90,gfx906,gfx1030,gfx1100,gfx1151,gfx1201
# The Linux builds whose GPU code the Windows packages get, separated by semicolons.
KERNELS = build-release

configure = cmake -S . -B "$(BUILD)" -G Ninja $(if $(GPU),"-DMORAINE_GPU=$(GPU)") $(OPTIONS)
compile = cmake --build "$(BUILD)"
release_gpus = $(or $(GPU),$(ALL_GPUS))
# Some shells do not expand the ~ in PREFIX=~/.local.
prefix = $(PREFIX:~/%=$(HOME)/%)
# Standard input and output are left to the model.
aside = </dev/null >&2
with_python = python=$$(scripts/install-python $(1)) && PATH="$$python:$$PATH"
# One part of the Python tests, several files at a time: more than there are cores, since many tests wait. PyTorch's
# threads would spin against the other files' tests. Status 5 means that PYTEST has selected none of this part.
pytest = $(call with_python,$(1)) OMP_NUM_THREADS=1 pytest tests/python --numprocesses $$(($$(nproc) + 1)) \
  --maxprocesses 4 --dist loadfile --build-dir "$(BUILD)" --part $(1) $(PYTEST) \
  $(if $(PYTEST),|| test $$? = 5)

.PHONY: all run install uninstall package release-kernels package-windows release tests test-quick test test-gpu clean
.NOTPARALLEL:
.SILENT:

all:
	scripts/install-packages build
	$(configure) -DMORAINE_TESTS=OFF $(aside)
	$(compile) $(aside)

run: all
	"$(BUILD)/moraine" run "$(MODEL)"

install: all
	cmake --install "$(BUILD)" --prefix "$(prefix)"

# CMake's list of installed files is of no use: packaging and the tests overwrite it.
uninstall:
	cd "$(prefix)" && rm -rf bin/moraine include/moraine lib/moraine lib/libmoraine.so* lib/cmake/Moraine \
	  lib/systemd/system/moraine@.service share/doc/moraine share/bash-completion/completions/moraine \
	  share/zsh/site-functions/_moraine share/fish/vendor_completions.d/moraine.fish

package: all
	scripts/install-packages package
	cpack --config "$(BUILD)/CPackConfig.cmake" -B "$(BUILD)/packages"

# The HIP module is linked with ROCm 6's runtime, which is the one that users' cards need.
release-kernels:
	scripts/install-packages build package
	$(if $(findstring sm_6,$(release_gpus)),scripts/install-gpu-tools cuda12)
	$(if $(findstring gfx,$(release_gpus)),runtime=$$(scripts/install-gpu-tools hip hip-runtime) &&) \
	  cmake -S . -B build-release -G Ninja "-DMORAINE_GPU=$(release_gpus)" "-DHIP_RUNTIME:FILEPATH=$${runtime:-NOTFOUND}" \
	  -DMORAINE_CUDA_LINE_INFO=OFF -DMORAINE_TESTS=OFF $(OPTIONS)
	cmake --build build-release --target gpu_modules

package-windows: $(if $(filter build-release,$(KERNELS)),release-kernels)
	scripts/install-windows
	cmake -S . -B build-windows -G Ninja --toolchain cmake/windows/cross.cmake "-DMORAINE_KERNELS_FROM=$(KERNELS)" \
	  -DMORAINE_TESTS=OFF $(OPTIONS)
	cmake --build build-windows --target packages

release: package-windows
	rm -rf build-release/packages build-release/files
	$(MAKE) package BUILD=build-release GPU="$(release_gpus)"
	mkdir build-release/files
	cp build-release/packages/moraine*.deb build-release/packages/moraine*.tar.gz build-windows/packages/* build-release/files
	cd build-release/files && sha256sum moraine* | tee SHA256SUMS

tests:
	scripts/install-packages build package test
	$(configure) -DMORAINE_TESTS=ON $(aside)
	$(compile) $(aside)

test-quick: tests
	rm -f "$(BUILD)/not-downloaded.txt"
	ctest --test-dir "$(BUILD)" --parallel $$(nproc) --output-on-failure --no-tests=error $(CTEST)
	$(call pytest,quick)

test: test-quick
	$(call pytest,large)

test-gpu: tests
	$(with_python) scripts/gpu-check "$(BUILD)"

clean:
	$(compile) --target clean
