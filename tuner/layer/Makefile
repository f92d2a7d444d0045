# Builds the library with a C compiler and Khronos's headers. For another machine: make CC=aarch64-linux-gnu-gcc
OUT ?= liblwstune.so
CFLAGS ?= -O2
OPENCL_HEADERS ?= /usr/include

$(OUT): $(wildcard */* ../common/*) flags.txt
	mkdir -p $(dir $@)
	$(CC) $(CFLAGS) -I. -I.. -idirafter $(OPENCL_HEADERS) */*.c ../common/*.c @flags.txt -o $@ $(LDFLAGS)
