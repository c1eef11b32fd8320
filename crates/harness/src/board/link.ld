ENTRY(board_reset)
SECTIONS {
  . = BOOT;
  .boot : { KEEP(*(.boot)) }
  . = FLASH;
  .text : { *(.text*) }
  .rodata : { *(.rodata* .srodata*) }
  /* The stack comes first, so that it overflows into nothing. */
  board_stack_bottom = RAM;
  board_stack_top = RAM + 128K;
  . = board_stack_top;
  .data : { *(.data* .sdata*) }
  .bss : { *(.bss* .sbss* COMMON) }
  board_heap = .;
  board_heap_end = RAM + RAM_BYTES;
  /* Nothing unwinds. */
  __exidx_start = 0;
  __exidx_end = 0;
  /DISCARD/ : { *(.eh_frame* .ARM.exidx* .ARM.extab*) }
}
