/* MEGABYTES of DWARF, in units of a kilobyte that describe nothing. */

        .section .note.GNU-stack, "", %progbits

        .section .debug_abbrev, "", %progbits
.Labbreviations:
        .byte 1, 0x11, 0, 0, 0, 0 /* a compilation unit, with no children and no attributes */

        .section .debug_info, "", %progbits
        .rept MEGABYTES * 1024
        .long 1020
        .short 4
        .long .Labbreviations
        .byte 8, 1
        .skip 1012
        .endr
