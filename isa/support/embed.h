/* Puts a file of the source tree into the library as a string, with no generator in the build. */
#ifndef ISA_SUPPORT_EMBED_H
#define ISA_SUPPORT_EMBED_H

/* Defines `const char name[]`: the file at `path`, from the tree's root, and a final NUL. Use it at
 * file scope. The name is hidden outside the library, but must be unique within it. */
#define ISA_EMBED(name, path)                                                                      \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n" #name ":\n"                                                      \
            ".incbin \"" path "\"\n"                                                               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char name[] __attribute__((visibility("hidden")))

#endif
