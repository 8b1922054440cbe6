/* Reading text, and replacing files. */
#include "tests/isa/suites.h"

#include <sys/stat.h>
#include <unistd.h>

#define MARK "\xEF\xBB\xBF"

START_TEST(text_has_one_kind_of_line_end_and_no_marks) {
    static const char saved[] = MARK "größe\r\n\r\nb\r" MARK "c\n\r";
    g_autofree char *text = gpnpu_text_decode(saved, strlen(saved), "t", NULL);
    ck_assert_str_eq(text, "größe\n\nb\nc\n\n");
    g_autofree char *empty = gpnpu_text_decode(NULL, 0, "t", NULL);
    ck_assert_str_eq(empty, "");
}
END_TEST

START_TEST(another_encoding_is_refused_with_its_line) {
    g_autofree char *path = support_scratch_file("latin.txt", "a\r\nb\rgr\xF6\xDF", -1);
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_text_load(path, 100, &error));
    ck_assert_contains(error->message, "latin.txt:3: is not UTF-8");
}
END_TEST

static const mode_t modes[] = {0600, 0666, 0750};

START_TEST(a_replaced_file_keeps_its_mode_and_owner) {
    g_autofree char *path = support_scratch_file("p.elf", "earlier", -1);
    g_autofree char *link = g_strconcat(path, ".link", NULL);
    ck_assert(chmod(path, modes[_i]) == 0 && symlink(path, link) == 0);
    ck_assert(geteuid() != 0 || chown(path, 12345, 54321) == 0);
    struct stat before, after;
    ck_assert(stat(path, &before) == 0 && gpnpu_file_save(link, "later", 5, NULL));
    ck_assert(stat(path, &after) == 0 && after.st_size == 5);
    ck_assert_int_eq(after.st_mode, before.st_mode);
    ck_assert_int_eq(after.st_uid, before.st_uid);
    ck_assert_int_eq(after.st_gid, before.st_gid);
}
END_TEST

Suite *file_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("file", &tests);
    tcase_add_test(tests, text_has_one_kind_of_line_end_and_no_marks);
    tcase_add_test(tests, another_encoding_is_refused_with_its_line);
    tcase_add_loop_test(tests, a_replaced_file_keeps_its_mode_and_owner, 0, G_N_ELEMENTS(modes));
    return suite;
}
