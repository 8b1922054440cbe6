## One Makefile for the whole tree: the library, the command, what is installed, and the tests.
## The lists of files are at the end.

ACLOCAL_AMFLAGS = -I .autotools

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/isa/include -I$(srcdir)/sim/include \
    -I$(srcdir)/compiler/include -I$(srcdir)/traces/include -I$(srcdir)/programs/jobs/include \
    $(SYSTEM_CFLAGS)
## Fused multiply-adds would make calibration, and so the compiled program, depend on the host.
AM_CFLAGS = -std=c11 -pthread -ffp-contract=off -fno-semantic-interposition \
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat-security -Wno-psabi $(WARNING_CFLAGS)

## The library. Tests link libinternal, which is the same code with nothing hidden.
noinst_LTLIBRARIES = libinternal.la libcommand.la
libinternal_la_SOURCES = $(library_sources)
libinternal_la_LIBADD = $(LIBRARY_LIBS) $(CAPSTONE_LIBS) -lm
$(libinternal_la_OBJECTS): $(embedded_files) compiler/kernels/suppress.s

lib_LTLIBRARIES = libgpnpu.la
libgpnpu_la_SOURCES =
libgpnpu_la_LIBADD = libinternal.la
libgpnpu_la_LDFLAGS = -version-info 1:0:0 -export-symbols-regex '^gpnpu_' -Wl,-Bsymbolic-functions

## The command, linked twice: to install, and to run from the build folder with no wrapper script.
libcommand_la_SOURCES = $(command_sources)
libcommand_la_LIBADD = $(FFMPEG_LIBS) $(LIBRARY_LIBS) -lm

bin_PROGRAMS = programs/gpnpu/gpnpu
programs_gpnpu_gpnpu_SOURCES = programs/gpnpu/main.c
programs_gpnpu_gpnpu_LDADD = libcommand.la libgpnpu.la

noinst_PROGRAMS = gpnpu
gpnpu_SOURCES = $(programs_gpnpu_gpnpu_SOURCES)
gpnpu_LDADD = $(programs_gpnpu_gpnpu_LDADD)
## Libtool's own run path is absolute, and breaks at a space.
gpnpu_LDFLAGS = -no-install -Wl,-rpath,'$$ORIGIN/.libs'

## What else is installed.
pkgconfigdir = $(libdir)/pkgconfig
completiondir = $(datadir)/bash-completion/completions
presetsdir = $(pkgdatadir)/presets
queriesdir = $(pkgdatadir)/queries
devicedir = $(pkgdatadir)/device
examplesdir = $(pkgdatadir)/examples
asvspoofdir = $(pkgdatadir)/asvspoof

pkgconfig_DATA = gpnpu.pc
man1_MANS = gpnpu.1
completion_DATA = completion/gpnpu
dist_asvspoof_SCRIPTS = programs/asvspoof/demo.py
CLEANFILES = gpnpu.1 completion/gpnpu

gpnpu.1: gpnpu$(EXEEXT)
	$(AM_V_GEN)./gpnpu help --man > $@.new && mv $@.new $@

completion/gpnpu: gpnpu$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) completion && ./gpnpu help --bash-completion > $@.new && mv $@.new $@

install-data-hook:
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	ln -sfr '$(DESTDIR)$(asvspoofdir)/demo.py' '$(DESTDIR)$(bindir)/gpnpu-demo'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/gpnpu-demo'

## Tests: a Check program for each folder of tests/, and the command's, in Python.
check_LTLIBRARIES = libsupport.la
libsupport_la_SOURCES = tests/support/bits.c tests/support/bits.h tests/support/counter.h \
    tests/support/support.c tests/support/support.h
LDADD = libsupport.la libinternal.la $(CHECK_LIBS)
## These tests load custom kernels, which call back into all of the library.
tests_kernels_check_LDFLAGS = -export-dynamic \
    -Wl,--whole-archive,.libs/libinternal.a,--no-whole-archive

TESTS = $(check_PROGRAMS) $(python_tests)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(SHELL) -c '"$$PYTHON" -m unittest discover -v -s "$${0%/*}" -p "$${0\#\#*/}"'
AM_TESTS_ENVIRONMENT = export GPNPU='$(abs_builddir)/gpnpu' GPNPU_SOURCE='$(abs_srcdir)' \
    PYTHON='$(PYTHON)'; . '$(srcdir)/tests/support/environment.sh';

## Benchmarks. ./bootstrap tools makes the Python with ONNX Runtime.
.PHONY: accuracy bench figures
accuracy: gpnpu$(EXEEXT)
	$(AM_TESTS_ENVIRONMENT) "$${GPNPU_PEER_PYTHON:?run ./bootstrap tools}" \
	    $(srcdir)/tests/accuracy/unseen.py ./gpnpu

bench: gpnpu$(EXEEXT)
	$(AM_TESTS_ENVIRONMENT) "$${GPNPU_PEER_PYTHON:?run ./bootstrap tools}" \
	    $(srcdir)/tests/bench/speed.py ./gpnpu "$$SHARED/asvspoof"
	$(AM_TESTS_ENVIRONMENT) $(PYTHON) $(srcdir)/tests/bench/growth.py ./gpnpu "$$SHARED/asvspoof"
	$(AM_TESTS_ENVIRONMENT) "$${GPNPU_PEER_PYTHON:?run ./bootstrap tools}" \
	    $(srcdir)/tests/bench/vela.py ./gpnpu "$$SHARED/tflite"

figures: gpnpu$(EXEEXT)
	$(AM_TESTS_ENVIRONMENT) $(PYTHON) $(srcdir)/tests/bench/figures.py ./gpnpu "$$SHARED/asvspoof"
	$(AM_TESTS_ENVIRONMENT) $(PYTHON) $(srcdir)/tests/bench/models.py ./gpnpu "$$SHARED"

include sim/rtl/rtl.am
include sim/rtl/synthesis/synthesis.am

AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror CC='$(CC)' \
    CAPSTONE_CFLAGS='$(CAPSTONE_CFLAGS)' CAPSTONE_LIBS='$(CAPSTONE_LIBS)'

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -r {} +

dist_device_DATA = isa/device/gpnpu.ld isa/device/gpnpu_device.h isa/device/start.c

dist_asvspoof_DATA = programs/asvspoof/export.py programs/asvspoof/head.c programs/asvspoof/lfcc.c \
    programs/asvspoof/onnx_writer.py programs/asvspoof/pipeline.ipynb \
    programs/asvspoof/pipeline.py programs/asvspoof/untrained.py

EXTRA_DIST = $(embedded_files) $(python_tests) .clang-format .clang-tidy .mypy.ini .ruff.toml \
    bootstrap programs/python sim/rtl tests/.clang-tidy tests/aarch64/digest.c tests/accuracy tests/bench \
    tests/cli/decoders.py tests/cli/samples.py tests/cli/support.py \
    tests/device/programs tests/fuzz tests/isa/fixtures \
    tests/lowering/alone tests/lowering/maps tests/lowering/moves tests/lowering/passes tests/lowering/products \
    compiler/kernels/suppress.s tests/lowering/schedule tests/lowering/selections \
    tests/lowering/recurrent tests/lowering/reductions tests/import/onnx_cases.py \
    tests/import/tflite_cases.py tests/import/tflite_faults.py tests/import/tflite_writer.py \
    tests/python/installed.py tests/rtl/agreement.py tests/support/count tests/support/environment.sh \
    tests/traces/fixtures tests/traces/sample.s

## The files.

pkginclude_HEADERS = compiler/include/gpnpu/compile.h compiler/include/gpnpu/compose.h \
    compiler/include/gpnpu/kernel.h compiler/include/gpnpu/model.h \
    compiler/include/gpnpu/reference.h isa/include/gpnpu/assembly.h isa/include/gpnpu/base.h \
    isa/include/gpnpu/machine.h isa/include/gpnpu/program.h isa/include/gpnpu/technology.h \
    programs/jobs/include/gpnpu/jobs.h programs/jobs/include/gpnpu/lowering.h \
    programs/jobs/include/gpnpu/studies.h programs/jobs/include/gpnpu/values.h \
    sim/include/gpnpu/sim.h traces/include/gpnpu/profile.h traces/include/gpnpu/text.h

library_sources = \
    isa/arithmetic.h isa/assemble.c isa/assemble.h isa/disassemble.c isa/elf_read.c \
    isa/elf_write.c isa/encode.c isa/encode.h isa/excess.h isa/form.h isa/instruction.h \
    isa/integer.h isa/machine.c isa/machine.h isa/machine_file.c isa/metadata.c isa/metadata.h \
    isa/mnemonics.c isa/operands.c isa/parser.c isa/parser.h isa/port.c isa/port.h isa/program.c \
    isa/program.h isa/program_check.c isa/table.c isa/table.h isa/technology.c isa/technology.h \
    isa/technology_file.c isa/text.c isa/text.h isa/timing.c isa/timing.h isa/width_reason.c \
    isa/width_reason.h \
    isa/support/allocate.c isa/support/allocate.h isa/support/base.c isa/support/embed.h \
    isa/support/file.c isa/support/settings.c isa/support/settings.h isa/support/words.c \
    isa/support/words.h \
    sim/array.c sim/banks.h sim/bookings.c sim/bookings.h sim/code.c sim/code.h sim/commit.c \
    sim/commit.h sim/conflicts.c sim/conflicts.h sim/copy.c sim/counters.c sim/dma.c sim/dma.h \
    sim/engine.h sim/fast.c sim/fault.c sim/footprint.c sim/footprint.h sim/guard.c sim/guard.h \
    sim/link.c sim/link.h sim/lrm_results.h sim/memory.c sim/memory.h sim/mover.c sim/mover.h \
    sim/ports.c sim/ports.h sim/profile.c sim/profile.h sim/routes.c sim/routes.h sim/saturation.c \
    sim/saturation.h sim/scalar.c sim/sharing.c sim/sharing.h sim/simulator.c sim/state.h \
    sim/stepping.c sim/stretch.c sim/stretch.h \
    sim/cosim/cosim.c sim/cosim/cosim.h sim/cosim/loader.c sim/cosim/loader.h sim/cosim/lockstep.c \
    sim/cosim/lockstep.h sim/cosim/module.h \
    sim/gdb/commands.c sim/gdb/debugger.c sim/gdb/debugger.h sim/gdb/monitor.c sim/gdb/packets.c \
    sim/gdb/server.c \
    sim/lanes/avx2.c sim/lanes/avx512_vnni.c sim/lanes/choose.c sim/lanes/lanes.h \
    sim/lanes/plain.c sim/lanes/transpose_avx2.c sim/lanes/vector.h sim/lanes/vector_alu.h \
    sim/lanes/vector_backend.h sim/lanes/vector_dot.h \
    compiler/compile.c compiler/compose.c compiler/decoder.c compiler/decoder.h \
    compiler/integer_run.c compiler/model.c compiler/model.h compiler/operator_kinds.c \
    compiler/operator_kinds.h compiler/quantised.c compiler/quantised.h compiler/quantised_file.c \
    compiler/switches.c compiler/switches.h \
    compiler/arithmetic/alu.c compiler/arithmetic/alu.h compiler/arithmetic/arithmetic.c \
    compiler/arithmetic/arithmetic.h compiler/arithmetic/curve.c compiler/arithmetic/curve.h \
    compiler/arithmetic/curve_fit.c compiler/arithmetic/evaluator.c \
    compiler/arithmetic/evaluator.h compiler/arithmetic/expression.c \
    compiler/arithmetic/expression.h compiler/arithmetic/fixed.c compiler/arithmetic/fixed.h \
    compiler/arithmetic/fixed_functions.c compiler/arithmetic/formula.c \
    compiler/arithmetic/formula.h compiler/arithmetic/harm.c compiler/arithmetic/operations.h \
    compiler/arithmetic/options.h compiler/arithmetic/recurrent_cell.c \
    compiler/arithmetic/recurrent_layer.c compiler/arithmetic/recurrent_layer.h \
    compiler/arithmetic/reducer.c compiler/arithmetic/reducer.h compiler/arithmetic/reference.c \
    compiler/arithmetic/reference.h compiler/arithmetic/reference_maps.c \
    compiler/arithmetic/reference_product.c compiler/arithmetic/reference_recurrent.c \
    compiler/arithmetic/requantisers.c compiler/arithmetic/requantisers.h \
    compiler/arithmetic/shortcuts.c compiler/arithmetic/shortcuts.h \
    compiler/arithmetic/suppressor.c compiler/arithmetic/suppressor.h compiler/arithmetic/ties.c \
    compiler/arithmetic/trees.c compiler/arithmetic/whole.c compiler/arithmetic/whole.h \
    compiler/codegen/builder.c compiler/codegen/builder.h compiler/codegen/dma.c \
    compiler/codegen/dma_fields.c compiler/codegen/encode.c compiler/codegen/encode.h \
    compiler/codegen/generate.c compiler/codegen/generate.h compiler/codegen/halo.c \
    compiler/codegen/halo.h compiler/codegen/increments.c compiler/codegen/registers.c \
    compiler/codegen/reorder.c compiler/codegen/reorder.h compiler/codegen/statements.c \
    compiler/codegen/statements.h compiler/codegen/steps.h compiler/codegen/values.c \
    compiler/codegen/values.h \
    compiler/graph/bounds.c compiler/graph/bounds.h compiler/graph/build.c compiler/graph/build.h \
    compiler/graph/evaluate.c compiler/graph/evaluate.h compiler/graph/evaluate_product.c \
    compiler/graph/evaluate_whole.c compiler/graph/feeds.c compiler/graph/feeds.h \
    compiler/graph/functions.c compiler/graph/functions.h compiler/graph/graph.c \
    compiler/graph/graph.h compiler/graph/interval.h compiler/graph/lengths.c \
    compiler/graph/matrix.c compiler/graph/matrix.h compiler/graph/node.c compiler/graph/parse.c compiler/graph/print.c compiler/graph/reference.c \
    compiler/graph/reference.h compiler/graph/statement.c compiler/graph/statement.h \
    compiler/graph/suppression.c compiler/graph/suppression.h compiler/graph/text.h \
    compiler/graph/useful.c compiler/graph/useful.h compiler/graph/verify.c compiler/graph/view.c \
    compiler/graph/view.h \
    compiler/import/arena.c compiler/import/arena.h compiler/import/arrange.c \
    compiler/import/arrange.h compiler/import/call.c compiler/import/call.h \
    compiler/import/custom.c compiler/import/custom.h compiler/import/detection.c \
    compiler/import/detection.h compiler/import/digest.c compiler/import/element.c \
    compiler/import/element.h compiler/import/elementwise.c compiler/import/elementwise.h \
    compiler/import/file.c compiler/import/file.h compiler/import/freeze.c \
    compiler/import/import.c compiler/import/import.h compiler/import/index.c \
    compiler/import/index.h compiler/import/memory.c compiler/import/order.c \
    compiler/import/order.h compiler/import/recurrent.c compiler/import/recurrent.h \
    compiler/import/reduce.c compiler/import/reduce.h compiler/import/resample.c \
    compiler/import/resample.h compiler/import/scaling.c compiler/import/scaling.h \
    compiler/import/value.c compiler/import/value.h compiler/import/value_math.c \
    compiler/import/value_move.c compiler/import/value_product.c compiler/import/walk.c \
    compiler/import/walk.h compiler/import/window.c compiler/import/window.h \
    compiler/import/onnx/attention.h compiler/import/onnx/lengths.c compiler/import/onnx/onnx.h \
    compiler/import/onnx/operators.c compiler/import/onnx/read.h compiler/import/onnx/read_model.c \
    compiler/import/onnx/read_tensor.c compiler/import/onnx/rewrite.h \
    compiler/import/onnx/rewrite_attention.c compiler/import/onnx/rewrite_blocks.c \
    compiler/import/onnx/rewrite_control.c compiler/import/onnx/rewrite_einsum.c \
    compiler/import/onnx/rewrite_elementwise.c compiler/import/onnx/rewrite_function.c \
    compiler/import/onnx/rewrite_fused.c compiler/import/onnx/rewrite_index.c \
    compiler/import/onnx/rewrite_linear_attention.c compiler/import/onnx/rewrite_pool.c \
    compiler/import/onnx/rewrite_product.c compiler/import/onnx/rewrite_quantised.c \
    compiler/import/onnx/rewrite_recurrent.c compiler/import/onnx/rewrite_reduce.c \
    compiler/import/onnx/rewrite_resize.c compiler/import/onnx/rewrite_runtime_attention.c \
    compiler/import/onnx/rewrite_sample.c compiler/import/onnx/rewrite_shape.c \
    compiler/import/onnx/rewrite_signal.c compiler/import/onnx/window.c \
    compiler/import/onnx/wire.c compiler/import/onnx/wire.h \
    compiler/import/tflite/conversion.c compiler/import/tflite/flatbuffer.c \
    compiler/import/tflite/flatbuffer.h compiler/import/tflite/operators.c \
    compiler/import/tflite/read.h compiler/import/tflite/read_custom.c \
    compiler/import/tflite/read_model.c compiler/import/tflite/read_sparse.c \
    compiler/import/tflite/read_tensor.c compiler/import/tflite/rewrite.h \
    compiler/import/tflite/rewrite_detection.c compiler/import/tflite/rewrite_elementwise.c \
    compiler/import/tflite/rewrite_index.c compiler/import/tflite/rewrite_layer.c \
    compiler/import/tflite/rewrite_recurrent.c compiler/import/tflite/rewrite_reduce.c \
    compiler/import/tflite/rewrite_shape.c compiler/import/tflite/tflite.h \
    compiler/kernels/cache.c compiler/kernels/cache.h compiler/kernels/custom.c \
    compiler/kernels/custom.h compiler/kernels/custom_body.c compiler/kernels/custom_code.h \
    compiler/kernels/custom_maths.c compiler/kernels/elementwise.c compiler/kernels/elementwise.h \
    compiler/kernels/gather.c compiler/kernels/gather.h compiler/kernels/items.c \
    compiler/kernels/items.h compiler/kernels/map.c compiler/kernels/map.h \
    compiler/kernels/recurrent.c compiler/kernels/recurrent.h compiler/kernels/reduce.c \
    compiler/kernels/reduce.h compiler/kernels/suppress.c compiler/kernels/suppress.h \
    compiler/kernels/team.c compiler/kernels/team.h compiler/kernels/walk.c \
    compiler/kernels/product/batch.c compiler/kernels/product/dot.c \
    compiler/kernels/product/layer.c compiler/kernels/product/loops.c \
    compiler/kernels/product/outputs.c compiler/kernels/product/outputs.h \
    compiler/kernels/product/pack.c compiler/kernels/product/product.h \
    compiler/kernels/product/widen.c \
    compiler/passes/bundle.c compiler/passes/canonicalise.c compiler/passes/channel_sets.c \
    compiler/passes/channel_sets.h compiler/passes/copies.c compiler/passes/copies.h \
    compiler/passes/frames.c compiler/passes/fuse_channels.c compiler/passes/fuse_members.c \
    compiler/passes/fuse_pool.c compiler/passes/layer.c compiler/passes/layer.h \
    compiler/passes/layout.c compiler/passes/linear.c compiler/passes/masks.c \
    compiler/passes/operands.c compiler/passes/passes.c compiler/passes/passes.h \
    compiler/passes/prune.c compiler/passes/reading.c compiler/passes/reading.h \
    compiler/passes/reroll.c compiler/passes/rewrite.c compiler/passes/rewrite.h \
    compiler/passes/separable.c compiler/passes/siblings.c compiler/passes/simplify.c \
    compiler/passes/spectrum.c compiler/passes/spectrum.h compiler/passes/split_long.c \
    compiler/passes/symmetry.c compiler/passes/trim.c compiler/passes/two_stage.c \
    compiler/passes/whole_products.c \
    compiler/quantise/channels.c compiler/quantise/channels.h compiler/quantise/given.c \
    compiler/quantise/given.h compiler/quantise/measure.c compiler/quantise/measure.h \
    compiler/quantise/names.c compiler/quantise/names.h compiler/quantise/nodes.c \
    compiler/quantise/nodes.h compiler/quantise/pins.c compiler/quantise/pins.h \
    compiler/quantise/quantise.c compiler/quantise/quantise.h compiler/quantise/range_file.c \
    compiler/quantise/range_file.h compiler/quantise/settle.c compiler/quantise/statistics.c \
    compiler/quantise/statistics.h \
    compiler/quantise/calibrate/calibrate.c compiler/quantise/calibrate/calibrate.h \
    compiler/quantise/calibrate/gradient.c compiler/quantise/calibrate/gradient.h \
    compiler/quantise/calibrate/gradient_custom.c compiler/quantise/calibrate/gradient_product.c \
    compiler/quantise/calibrate/gradient_recurrent.c compiler/quantise/calibrate/judges.c \
    compiler/quantise/calibrate/judges.h compiler/quantise/calibrate/moments.c \
    compiler/quantise/calibrate/moments.h compiler/quantise/calibrate/parts.c \
    compiler/quantise/calibrate/parts.h compiler/quantise/calibrate/runs.c \
    compiler/quantise/calibrate/runs.h compiler/quantise/calibrate/stream.c \
    compiler/quantise/calibrate/stream.h compiler/quantise/calibrate/survey.c \
    compiler/quantise/calibrate/survey.h compiler/quantise/calibrate/tails.c \
    compiler/quantise/calibrate/tails.h compiler/quantise/calibrate/tally.c \
    compiler/quantise/calibrate/tally.h compiler/quantise/calibrate/variations.c \
    compiler/quantise/calibrate/variations.h \
    compiler/quantise/equalise/equalise.c compiler/quantise/equalise/equalise.h \
    compiler/quantise/equalise/gains.c compiler/quantise/equalise/gains.h \
    compiler/quantise/equalise/pairs.c compiler/quantise/equalise/pairs.h \
    compiler/quantise/equalise/plan.c compiler/quantise/equalise/plan.h \
    compiler/quantise/equalise/restraint.c compiler/quantise/equalise/restraint.h \
    compiler/quantise/formats/formats.c compiler/quantise/formats/formats.h \
    compiler/quantise/formats/groups.c compiler/quantise/formats/groups.h \
    compiler/quantise/formats/options.c compiler/quantise/formats/options.h \
    compiler/quantise/formats/prices.c compiler/quantise/formats/prices.h \
    compiler/quantise/formats/separate.c \
    compiler/quantise/prepare/attention.c compiler/quantise/prepare/attention.h \
    compiler/quantise/prepare/exponent.c compiler/quantise/prepare/exponent.h \
    compiler/quantise/prepare/families.c compiler/quantise/prepare/families.h \
    compiler/quantise/prepare/floating.c compiler/quantise/prepare/floating.h \
    compiler/quantise/prepare/modulus.c compiler/quantise/prepare/modulus.h \
    compiler/quantise/prepare/rows.c compiler/quantise/prepare/rows.h \
    compiler/quantise/prepare/spans.c compiler/quantise/prepare/spans.h \
    compiler/quantise/round/blocks.c compiler/quantise/round/blocks.h \
    compiler/quantise/round/feedback.c compiler/quantise/round/feedback.h \
    compiler/quantise/round/weights.c compiler/quantise/round/weights.h \
    compiler/schedule/admit.c compiler/schedule/allocate.c compiler/schedule/alone.c compiler/schedule/deadlines.c compiler/schedule/decisions.c compiler/schedule/describe.c \
    compiler/schedule/fuse.c compiler/schedule/fuse_rows.c compiler/schedule/instances.c \
    compiler/schedule/instances.h compiler/schedule/keep.c compiler/schedule/lower.c \
    compiler/schedule/partition.c compiler/schedule/passes.h compiler/schedule/pipeline.c \
    compiler/schedule/place.c compiler/schedule/resident.c compiler/schedule/roll.c \
    compiler/schedule/schedule.c compiler/schedule/schedule.h compiler/schedule/space.c \
    compiler/schedule/space.h compiler/schedule/stage.c compiler/schedule/stage.h \
    compiler/schedule/strips.c compiler/schedule/tile.c compiler/schedule/uses.c \
    compiler/schedule/window.c compiler/schedule/window.h \
    compiler/schedule/tiling/arrival.c compiler/schedule/tiling/arrival.h \
    compiler/schedule/tiling/cache.c compiler/schedule/tiling/choose.c \
    compiler/schedule/tiling/cover.c compiler/schedule/tiling/custom.c \
    compiler/schedule/tiling/gather.c compiler/schedule/tiling/halo.c \
    compiler/schedule/tiling/item_loops.c compiler/schedule/tiling/item_plan.c \
    compiler/schedule/tiling/item_plan.h compiler/schedule/tiling/kernels.c \
    compiler/schedule/tiling/kernels.h compiler/schedule/tiling/map.c \
    compiler/schedule/tiling/product.c compiler/schedule/tiling/product.h \
    compiler/schedule/tiling/product_loops.c compiler/schedule/tiling/product_plan.c \
    compiler/schedule/tiling/product_tiles.c compiler/schedule/tiling/recurrent.c \
    compiler/schedule/tiling/reduce.c compiler/schedule/tiling/row_loops.c \
    compiler/schedule/tiling/rows.c compiler/schedule/tiling/rows.h \
    compiler/schedule/tiling/suppress.c compiler/schedule/tiling/tiler.c \
    compiler/schedule/tiling/tiler.h compiler/schedule/tiling/wish.c \
    compiler/schedule/tiling/wish.h \
    compiler/tile/body.c compiler/tile/body.h compiler/tile/buffer.h compiler/tile/call.c \
    compiler/tile/call.h compiler/tile/cost.c compiler/tile/cost.h compiler/tile/hazard.c \
    compiler/tile/hazard.h compiler/tile/issue.c compiler/tile/issue.h compiler/tile/parse.c \
    compiler/tile/print.c compiler/tile/program.c compiler/tile/program.h compiler/tile/text.h \
    compiler/tile/transfer.c compiler/tile/transfer.h compiler/tile/verify.c \
    compiler/tile/verify.h \
    traces/classification.c traces/database.c traces/database.h traces/diff.c traces/evaluation.c \
    traces/html.c traces/merge.c traces/merge.h traces/merge_additions.c traces/open.c \
    traces/overview.c traces/overview.h traces/perfetto.c traces/query.c traces/query_output.c \
    traces/query_output.h traces/record.h traces/record_run.c traces/record_setup.c \
    traces/record_timing.c traces/report.c traces/schema.c traces/schema.h traces/scores.c \
    traces/scores.h traces/scores_report.c traces/study.c traces/study.h traces/study_report.c \
    traces/sweep.c traces/terminal.h traces/text.c \
    programs/jobs/clip.c programs/jobs/clip.h programs/jobs/cursor.c programs/jobs/cursor.h \
    programs/jobs/float_model.c programs/jobs/float_model.h programs/jobs/listing.c \
    programs/jobs/listing.h programs/jobs/npy.c programs/jobs/npy.h programs/jobs/picture.c \
    programs/jobs/picture.h programs/jobs/queue.c programs/jobs/queue.h programs/jobs/reader.c \
    programs/jobs/reader.h programs/jobs/runner.c programs/jobs/runner.h programs/jobs/source.c \
    programs/jobs/tensors.c programs/jobs/tensors.h programs/jobs/validate.c \
    programs/jobs/values.c \
    programs/jobs/lowering/case.c programs/jobs/lowering/case.h programs/jobs/lowering/match.c \
    programs/jobs/lowering/options.c programs/jobs/lowering/subject.c \
    programs/jobs/lowering/subject.h programs/jobs/lowering/suite.c programs/jobs/lowering/trial.c \
    programs/jobs/studies/classifier.c programs/jobs/studies/evaluate.c \
    programs/jobs/studies/grid.c programs/jobs/studies/grid.h programs/jobs/studies/labels.c \
    programs/jobs/studies/labels.h programs/jobs/studies/lengths.c programs/jobs/studies/lengths.h \
    programs/jobs/studies/rows.c programs/jobs/studies/rows.h programs/jobs/studies/study.c \
    programs/jobs/studies/study.h programs/jobs/studies/sweep.c programs/jobs/studies/task.h \
    programs/jobs/studies/trials.c programs/jobs/studies/trials.h \
    programs/jobs/studies/asvspoof/detector.c programs/jobs/studies/asvspoof/protocol.c \
    programs/jobs/studies/asvspoof/protocol.h programs/jobs/studies/asvspoof/rating.c \
    programs/jobs/studies/asvspoof/rating.h programs/jobs/studies/asvspoof/score_file.c

command_sources = \
    programs/gpnpu/asm.c programs/gpnpu/audio.c programs/gpnpu/command.h \
    programs/gpnpu/compilation.c programs/gpnpu/compilation.h programs/gpnpu/compile.c \
    programs/gpnpu/console.c programs/gpnpu/decode.c programs/gpnpu/decoders.h \
    programs/gpnpu/diff.c programs/gpnpu/disasm.c programs/gpnpu/eval.c programs/gpnpu/exif.c \
    programs/gpnpu/exif.h programs/gpnpu/help.c programs/gpnpu/image.c programs/gpnpu/junit.c \
    programs/gpnpu/junit.h programs/gpnpu/memory.c programs/gpnpu/merge.c programs/gpnpu/options.c \
    programs/gpnpu/options.h programs/gpnpu/outputs.c programs/gpnpu/outputs.h \
    programs/gpnpu/query.c programs/gpnpu/rating.c programs/gpnpu/rating.h programs/gpnpu/report.c \
    programs/gpnpu/report.h programs/gpnpu/results.c programs/gpnpu/results.h programs/gpnpu/run.c \
    programs/gpnpu/saving.c programs/gpnpu/saving.h programs/gpnpu/score.c \
    programs/gpnpu/session.c programs/gpnpu/session.h programs/gpnpu/spread.c \
    programs/gpnpu/spread.h programs/gpnpu/sweep.c programs/gpnpu/test.c programs/gpnpu/validate.c

dist_presets_DATA = isa/presets/qc-n-slow.ini isa/presets/qc-n.ini isa/presets/qc-p.ini \
    isa/presets/qc-u.ini isa/presets/technology-45nm.ini

dist_queries_DATA = traces/queries/banks.sql traces/queries/cores.sql \
    traces/queries/dma-efficiency.sql traces/queries/dma-waits.sql traces/queries/drift.sql \
    traces/queries/energy.sql traces/queries/failures.sql traces/queries/flipped.sql \
    traces/queries/formats.sql traces/queries/headroom.sql traces/queries/hottest-instructions.sql \
    traces/queries/hottest-regions.sql traces/queries/memory.sql traces/queries/misclassified.sql \
    traces/queries/mistakes.sql traces/queries/nodes.sql traces/queries/operators.sql \
    traces/queries/overhead.sql traces/queries/plans.sql traces/queries/power.sql \
    traces/queries/programs.sql traces/queries/saturated-runs.sql traces/queries/saturation.sql \
    traces/queries/smallest-machine.sql traces/queries/stalls.sql traces/queries/utilisation.sql \
    traces/queries/widths.sql

embedded_files = $(dist_presets_DATA) $(dist_queries_DATA) traces/page/report.css \
    traces/page/report.html traces/page/report.js traces/page/scores.js traces/page/studies.js \
    traces/page/timeline.js traces/page/widgets.js traces/schema/version-1.sql \
    traces/schema/version-2.sql traces/schema/views.sql

dist_examples_DATA = programs/examples/generate.py programs/examples/host.c \
    programs/examples/matvec.c programs/examples/median.c programs/examples/scale.s

dist_doc_DATA = README docs/architecture.md docs/arithmetic.md docs/assembly.md docs/back-end.md \
    docs/changelog.md docs/commands.md docs/debugging.md docs/device-programs.md \
    docs/evaluation.md docs/finding-cycles.md docs/holding-the-lowering.md docs/inputs.md \
    docs/install.md docs/ir.md docs/isa.md docs/kernels.md docs/library.md docs/lowering-tests.md \
    docs/machine.md docs/models.md docs/onnx.md docs/operators.md docs/performance.md \
    docs/profile.md docs/program-file.md docs/python.md docs/quantisation.md docs/report.png \
    docs/reports.md docs/rtl.md docs/running-a-model.md docs/simulator.md docs/sizing-a-chip.md \
    docs/streams.md docs/sweeps.md docs/technology.md docs/tflite.md

check_PROGRAMS = tests/backend/check tests/device/check tests/graph/check tests/import/check \
    tests/isa/check tests/jobs/check tests/kernels/check tests/lowering/check tests/quantise/check \
    tests/rtl/check tests/sim/check tests/traces/check

tests_backend_check_SOURCES = tests/backend/code.c tests/backend/exact.c tests/backend/exact.h \
    tests/backend/main.c tests/backend/product.c tests/backend/reorder.c tests/backend/schedule.c \
    tests/backend/tile.c tests/backend/traffic.c

tests_device_check_SOURCES = tests/device/main.c

tests_graph_check_SOURCES = tests/graph/build.c tests/graph/curve.c tests/graph/main.c \
    tests/graph/matrix.c tests/graph/passes.c tests/graph/reference.c tests/graph/suites.h tests/graph/text.c \
    tests/graph/view.c

tests_import_check_SOURCES = tests/import/main.c tests/import/sketch.c tests/import/sketch.h \
    tests/import/suites.h tests/import/test_conformance.c tests/import/test_import.c \
    tests/import/test_reading.c tests/import/test_tflite.c

tests_isa_check_SOURCES = tests/isa/arithmetic.c tests/isa/assembly.c tests/isa/encoding.c \
    tests/isa/file.c tests/isa/machine.c tests/isa/main.c tests/isa/manual.c tests/isa/program.c \
    tests/isa/suites.h tests/isa/technology.c tests/isa/timing.c

tests_jobs_check_SOURCES = tests/jobs/compose.c tests/jobs/job.c tests/jobs/main.c \
    tests/jobs/npy.c tests/jobs/protocol.c tests/jobs/queue.c tests/jobs/suites.h

tests_kernels_check_SOURCES = tests/kernels/custom.c tests/kernels/examples.c \
    tests/kernels/gather.c tests/kernels/main.c tests/kernels/map.c tests/kernels/recurrent.c \
    tests/kernels/reduce.c tests/kernels/rows.c tests/kernels/saturation.c tests/kernels/ties.c \
    tests/kernels/trial.c tests/kernels/trial.h tests/kernels/whole.c

tests_lowering_check_SOURCES = tests/lowering/cases.c tests/lowering/main.c \
    tests/lowering/models.c tests/lowering/random.c tests/lowering/random_graph.c \
    tests/lowering/random_graph.h tests/lowering/runner.c tests/lowering/suites.h

tests_quantise_check_SOURCES = tests/quantise/bench.c tests/quantise/bench.h \
    tests/quantise/exponent.c tests/quantise/formats.c tests/quantise/gradient.c \
    tests/quantise/main.c tests/quantise/parts.c tests/quantise/pipeline.c tests/quantise/ranges.c \
    tests/quantise/spans.c tests/quantise/unseen.c tests/quantise/weights.c

tests_rtl_check_SOURCES = tests/rtl/engine.c tests/rtl/harness.c tests/rtl/harness.h \
    tests/rtl/main.c tests/rtl/random.c tests/rtl/rules.c

tests_sim_check_SOURCES = tests/sim/array.c tests/sim/backends.c tests/sim/cores.c \
    tests/sim/debugger.c tests/sim/emulated_vnni.c tests/sim/faults.c tests/sim/footprint.c \
    tests/sim/harness.c tests/sim/harness.h tests/sim/host_memory.c tests/sim/main.c \
    tests/sim/models.c tests/sim/qemu.c tests/sim/random.c tests/sim/rules.h tests/sim/runs.c \
    tests/sim/streams.c tests/sim/stretches.c tests/sim/timing.c

tests_traces_check_SOURCES = tests/traces/main.c tests/traces/reports.c tests/traces/safety.c \
    tests/traces/sample.c tests/traces/sample.h tests/traces/studies.c tests/traces/views.c

python_tests = tests/cli/test_aarch64.py tests/cli/test_accuracy.py tests/cli/test_compile.py \
    tests/cli/test_decoders.py tests/cli/test_detectors.py tests/cli/test_eval.py \
    tests/cli/test_faults.py tests/cli/test_fixtures.py tests/cli/test_help.py \
    tests/cli/test_inputs.py tests/cli/test_install.py tests/cli/test_labels.py \
    tests/cli/test_layout.py tests/cli/test_limits.py tests/cli/test_lowering.py \
    tests/cli/test_manual.py tests/cli/test_memory_limits.py tests/cli/test_nothing_lost.py \
    tests/cli/test_onnx_import.py tests/cli/test_pictures.py tests/cli/test_profile.py \
    tests/cli/test_published.py tests/cli/test_results.py tests/cli/test_run.py \
    tests/cli/test_scaling.py tests/cli/test_score.py tests/cli/test_sharing.py \
    tests/cli/test_slurm.py tests/cli/test_streaming.py tests/cli/test_sweep.py \
    tests/cli/test_tflite.py tests/cli/test_unseen.py tests/cli/test_windows.py \
    tests/python/test_detector.py tests/python/test_package.py tests/python/test_streams.py \
    tests/rtl/test_command.py
