CFLAGS = -O2 -Wall -Wextra
LDLIBS = -lm
VOICE = hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx

speak: speak.o net.o
speak.o: net.c

# 862 frames of 256 samples are ten seconds.
net.c:
	modelc build $(VOICE) -o $@ --shape input=1x1..512 --bound /Range_output_0=862 --embed file --target native
