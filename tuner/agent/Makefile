# Builds the agent with a C compiler and Khronos's headers. For another machine: make CC=aarch64-linux-gnu-gcc OUT=...
OUT ?= ../lwstune/device/lwstune-agent
CFLAGS ?= -O2
OPENCL_HEADERS ?= /usr/include

$(OUT): $(wildcard *.[ch] ../common/*) flags.txt
	mkdir -p $(dir $@)
	$(CC) $(CFLAGS) -I.. -idirafter $(OPENCL_HEADERS) *.c @flags.txt -o $@ $(LDFLAGS)
