CFLAGS = -O2 -Wall -Wextra
LDLIBS = -lm

transcribe: transcribe.o net.o
transcribe.o: net.c

net.c:
	modelc build hf:openai/whisper-tiny -o $@ --embed file --target native
