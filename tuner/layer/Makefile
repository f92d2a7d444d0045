# Builds the library with nothing but a C compiler. For another machine: make CC=aarch64-linux-gnu-gcc
OUT ?= liblwstune.so
CFLAGS ?= -O2

$(OUT): $(wildcard *.c *.h) functions.def versions.map flags.txt
	mkdir -p $(dir $@)
	$(CC) $(CFLAGS) *.c @flags.txt -o $@ $(LDFLAGS)
