/* Puts the section of a stub's model after all else, where it can grow. The gap gives it a segment of its own. */
SECTIONS {
  .supple ALIGN(0x10000) + 0x10000 : { KEEP(*(.supple)) }
} INSERT AFTER .bss;
