# Builds the library and the harnesses into $(OUT), with coverage for libFuzzer, ASan and UBSan.
# `run` calls this from the root of the source tree.
PACKAGES := glib-2.0 gmodule-2.0 gio-2.0 sqlite3 libelf jansson inih
FUZZ_CC ?= clang
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS := -std=c11 -D_GNU_SOURCE -DPACKAGE_VERSION='"fuzz"' -O1 -g1 -ffp-contract=off $(SANITIZERS) \
	-I. $(addprefix -I,$(wildcard */include programs/jobs/include)) \
	$(shell pkg-config --cflags $(PACKAGES))
OBJECTS := $(patsubst %.c,$(OUT)/objects/%.o,\
	$(shell find isa sim compiler traces programs/jobs -name '*.c' ! -path 'isa/device/*' \
		! -path 'sim/rtl/*'))

$(OUT)/%-fuzzer: $(OUT)/objects/tests/fuzz/%.o $(OUT)/library.a
	$(FUZZ_CC) $(SANITIZERS) -fsanitize=fuzzer -o $@ $^ $(shell pkg-config --libs $(PACKAGES)) -lblis -lm

$(OUT)/library.a: $(OBJECTS)
	rm -f $@
	ar rcs $@ $^

$(OUT)/objects/%.o: %.c
	mkdir -p $(@D)
	$(FUZZ_CC) $(FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

.SECONDARY:
-include $(OBJECTS:.o=.d) $(wildcard $(OUT)/objects/tests/fuzz/*.d)
