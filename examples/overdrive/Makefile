CC = arm-none-eabi-gcc
CFLAGS = -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -O2 -Wall -Wextra -Werror
BOARD = ../keywords-c
MODEL = net.json

overdrive.elf: main.c net.c $(BOARD)/board.c
	$(CC) $(CFLAGS) -nostartfiles -T $(BOARD)/board.ld $^ -o $@

net.c: $(MODEL)
	modelc build $< -o $@ --stream dry:2=32 --no-std --target cortex-m4

run: overdrive.elf
	qemu-system-arm -M mps2-an386 -display none -semihosting -kernel $<
.PHONY: run
