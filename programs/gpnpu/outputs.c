/* Files are told apart by what they are and not by how they are spelt, so neither "./", a link nor
 * a file system that ignores letter case hides a clash. Only outputs are remembered, which keeps
 * memory constant however many inputs there are. */
#include "outputs.h"

#include "command.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* SQLite keeps a database's newest transactions in files beside it. */
static const char *const database_suffixes[] = {"", "-wal", "-shm", "-journal", NULL};

/* A 32-bit ELF file for RISC-V, so not a host's executable. */
const OutputKind output_program = {"a program", ".elf", "^\\x7fELF\\x01.{13}\\xf3\\x00"};
const OutputKind output_tensor = {"a .npy file", ".npy", "^\\x93NUMPY"};

static GHashTable *claims; /* from a file's identity to its path as typed */
static bool replaces_any;

/* The file's device and inode or, where it does not exist yet, its folder's and its name. */
static char *identify(const char *path) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    if (!exists && stat(folder, &status) != 0)
        return g_strdup(path);
    return g_strdup_printf("%ju:%ju/%s", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                           exists ? "" : name);
}

static const char *claimant(const char *path) {
    g_autofree char *identity = claims && path ? identify(path) : NULL;
    return identity ? g_hash_table_lookup(claims, identity) : NULL;
}

static bool starts_like(const char *path, const char *pattern) {
    char start[4096];
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    return g_regex_match_full(regex, start, (gssize)size, 0, 0, NULL, NULL);
}

static bool check_no_database(const char *path, GError **error) {
    for (const char *const *suffix = database_suffixes; *suffix; suffix++) {
        if (!g_str_has_suffix(path, *suffix))
            continue;
        g_autofree char *database = g_strndup(path, strlen(path) - strlen(*suffix));
        if (starts_like(database, "^SQLite format 3\\x00"))
            return command_misuse(error, "writing %s would destroy the database %s", path,
                                  database);
    }
    return true;
}

static bool fail_to_write(const char *path, int cause, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(cause));
}

/* A file is replaced by renaming a new one over it, so it is the folder that must be writable. */
static bool check_folder(const char *path, GError **error) {
    g_autofree char *resolved = realpath(path, NULL);
    g_autofree char *folder = g_path_get_dirname(resolved ? resolved : path);
    return access(folder, W_OK) == 0 || fail_to_write(path, errno, error);
}

bool outputs_claim(const char *path, GError **error) {
    if (!path)
        return true;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return fail_to_write(path, errno, error);
    if (exists && S_ISDIR(status.st_mode))
        return fail_to_write(path, EISDIR, error);
    if (exists && !S_ISREG(status.st_mode))
        return true; /* a pipe or a device, which holds nothing to lose */
    if (!check_folder(path, error) || !check_no_database(path, error))
        return false;
    if (claimant(path))
        return command_misuse(error, "writing %s would destroy %s, which is written too", path,
                              claimant(path));
    if (!claims)
        claims = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(claims, identify(path), g_strdup(path));
    replaces_any |= exists;
    return true;
}

bool outputs_claim_kind(const char *path, const OutputKind *kind, GError **error) {
    if (!outputs_claim(path, error))
        return false;
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    g_autofree char *resolved = realpath(path, NULL); /* a link's own name vouches for nothing */
    return (kind->suffix && resolved && g_str_has_suffix(resolved, kind->suffix)) ||
           starts_like(path, kind->pattern) ||
           command_misuse(error,
                          "writing %s would destroy a file that is not %s; remove it first, or "
                          "name another",
                          path, kind->what);
}

bool outputs_replace_any(void) {
    return replaces_any;
}

static bool check_unclaimed(const char *path, GError **error) {
    const char *output = claimant(path);
    return !output || command_misuse(error, "writing %s would destroy %s", output, path);
}

bool outputs_spare(const char *path, GError **error) {
    return !replaces_any || check_unclaimed(path, error);
}

bool outputs_spare_all(const char *const *paths, GError **error) {
    for (; paths && *paths; paths++)
        if (!outputs_spare(*paths, error))
            return false;
    return true;
}

bool outputs_spare_values(const char *const *settings, GError **error) {
    for (; settings && *settings; settings++) {
        const char *equals = strchr(*settings, '=');
        if (equals && !outputs_spare(equals + 1, error))
            return false;
    }
    return true;
}

static bool spare_data_set(const char *path, GError **error) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *member = g_build_filename(path, name, NULL);
        bool is_member = g_str_has_prefix(name, "input_") || g_str_has_prefix(name, "output_");
        if (is_member && !outputs_spare(member, error))
            return false;
    }
    return true;
}

bool outputs_spare_inputs(const GPtrArray *inputs, GError **error) {
    for (guint index = 0; replaces_any && index < inputs->len; index++) {
        const GpnpuInput *input = inputs->pdata[index];
        if (!outputs_spare(input->name, error) || !spare_data_set(input->name, error))
            return false;
    }
    return true;
}

bool outputs_spare_database(const char *path, GError **error) {
    for (const char *const *suffix = database_suffixes; path && *suffix; suffix++) {
        g_autofree char *part = g_strconcat(path, *suffix, NULL);
        if (!check_unclaimed(part, error))
            return false;
    }
    return true;
}
