AC_PREREQ([2.70])
AC_INIT([gpnpu], [0.1.0])
AC_CONFIG_SRCDIR([isa/table.c])
AC_CONFIG_AUX_DIR([.autotools])
AC_CONFIG_MACRO_DIRS([.autotools])
AM_INIT_AUTOMAKE([foreign no-define subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS=-Werror])

# Older clangs call a variable unused even if it is there for its cleanup, as g_autoptr's often are.
AC_MSG_CHECKING([whether $CC counts a cleanup as a use])
usual_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -Werror=unused-variable"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([void end(int *);], [__attribute__((cleanup(end))) int i = 0;])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no]); WARNING_CFLAGS="$WARNING_CFLAGS -Wno-unused-variable"])
CFLAGS=$usual_CFLAGS
AC_SUBST([WARNING_CFLAGS])

PKG_CHECK_MODULES([LIBRARY],
    [glib-2.0 >= 2.70 gio-2.0 gmodule-no-export-2.0 sqlite3 libelf jansson inih])

# The serial BLIS starts no threads and has no setting to change for the whole process.
AC_CHECK_LIB([blis], [cblas_sgemm], [LIBRARY_LIBS="$LIBRARY_LIBS -lblis"],
    [AC_MSG_ERROR([BLIS with its CBLAS interface is needed, such as Debian's libblis-serial-dev])])

# These are the versions of FFmpeg 5.1, the first with AVChannelLayout.
PKG_CHECK_MODULES([FFMPEG], [libavformat >= 59.27 libavcodec >= 59.37 libswresample >= 4.7
    libswscale >= 6.7 libavutil >= 57.28])

PKG_CHECK_MODULES([CAPSTONE], [capstone >= 5],
    [AC_DEFINE([HAVE_CAPSTONE], [1], [Capstone knows RISC-V from version 5 on.])],
    [AC_MSG_WARN([no Capstone 5: listings will show RV32IM without its aliases])])

PKG_CHECK_MODULES([CHECK], [check], [],
    [AC_MSG_WARN([no Check: "make check" will not build])])

# The command-line tests use NumPy, which the first python3 on PATH may lack.
AC_ARG_VAR([PYTHON], [a Python 3 with NumPy, for the tests])
AC_CACHE_CHECK([for python3 with NumPy], [ac_cv_path_PYTHON],
    [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        [AS_IF(["$ac_path_PYTHON" -c 'import numpy' 2>/dev/null],
            [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
        [ac_cv_path_PYTHON=python3])])
PYTHON=$ac_cv_path_PYTHON

# Warnings in other people's headers are not ours to mend.
SYSTEM_CFLAGS=$(echo " $LIBRARY_CFLAGS $FFMPEG_CFLAGS $CAPSTONE_CFLAGS $CHECK_CFLAGS" |
    sed 's/ -I/ -isystem /g')
AC_SUBST([SYSTEM_CFLAGS])

AC_CONFIG_FILES([Makefile gpnpu.pc:isa/gpnpu.pc.in])
AC_OUTPUT
