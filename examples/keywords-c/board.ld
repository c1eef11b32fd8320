MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
  EXTERNAL_FLASH (r) : ORIGIN = 0x21000000, LENGTH = 1M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .weights : { *(.weights) } > EXTERNAL_FLASH
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  .bss : { bss_start = .; *(.bss*) bss_end = .; } > RAM
  data_source = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
