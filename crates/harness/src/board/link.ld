ENTRY(board_reset)
SECTIONS {
  . = BOOT;
  .boot : { KEEP(*(.boot)) }
  . = FLASH;
  .text : { *(.text*) }
  .rodata : { *(.rodata* .srodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  /* The stack comes first, so that it overflows into nothing. */
  board_stack_bottom = RAM;
  board_stack_top = RAM + 128K;
  . = board_stack_top;
  .data : { *(.data* .sdata*) }
  .bss : { *(.bss* .sbss* COMMON) }
  board_heap = .;
  board_heap_end = RAM + RAM_BYTES;
  /DISCARD/ : { *(.eh_frame*) }
}
