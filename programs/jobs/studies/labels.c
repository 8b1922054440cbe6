/* A table of labels comes with or without headings, with titles above them, and with its columns in
 * any order. The folder settles what the table leaves open: the column of files is the one whose
 * cells name files, and the rows start with the first that is about an input. */
#include "programs/jobs/studies/labels.h"

#include "programs/jobs/cursor.h"
#include "programs/jobs/studies/rows.h"

#include <string.h>

enum { ROWS_SAMPLED = 20, MOST_FOLDER_DEPTH = 16 };

static const char file_headings[] = "file|filename|file_name|file name|path|image|input|name";
static const char class_headings[] = "class|label|target";

typedef struct {
    int line, count;
    const char *cells[];
} Row;

typedef struct {
    const char *origin, *folder;
    GPtrArray *rows;
    int width, file_column;
    guint first_row;     /* that is about an input */
    const Row *headings; /* or NULL */
} Table;

static const char *cell(const Row *row, int column) {
    return row && column < row->count ? row->cells[column] : "";
}

static void read_rows(Table *table, char *text) {
    Rows rows = {.rest = text, .separator = rows_find_separator(text)};
    while (rows_next(&rows)) {
        Row *row = g_malloc(sizeof *row + (size_t)rows.count * sizeof *row->cells);
        *row = (Row){rows.line, rows.count};
        memcpy((void *)row->cells, (void *)rows.cells, (size_t)rows.count * sizeof *row->cells);
        g_ptr_array_add(table->rows, row);
        table->width = MAX(table->width, rows.count);
    }
}

static bool names_input(const Table *table, const char *name) {
    g_autofree char *path = trial_find_input(table->folder, name);
    return path != NULL;
}

/* Files may be called 0.npy and 1.npy, so a suffix or a heading counts for more than a match. */
static int find_file_column(const Table *table) {
    int best = 0, best_votes = 0;
    for (int column = 0; column < table->width; column++) {
        int votes = 0;
        for (guint i = 0; i < MIN(table->rows->len, ROWS_SAMPLED); i++) {
            const char *name = cell(table->rows->pdata[i], column);
            votes += names_input(table, name) + 2 * listing_looks_like_input(name) +
                     2 * rows_says(name, file_headings);
        }
        if (votes > best_votes) {
            best = column;
            best_votes = votes;
        }
    }
    return best;
}

/* Even where its file is missing, such a row has a class: a number, or one that comes again. */
static bool is_about_input(const Table *table, guint index) {
    const Row *row = table->rows->pdata[index];
    const char *name = cell(row, table->file_column);
    if (names_input(table, name))
        return true;
    if (row->cells[0][0] == '#' || !*name)
        return false;
    double number = 0;
    bool has_class = false;
    for (int column = 0; column < row->count; column++) {
        if (column == table->file_column || !*row->cells[column])
            continue;
        has_class |= rows_number(row->cells[column], &number);
        for (guint later = index + 1; later < table->rows->len && !has_class; later++)
            has_class = g_str_equal(row->cells[column], cell(table->rows->pdata[later], column));
    }
    return !rows_says(name, file_headings) && (has_class || listing_looks_like_input(name));
}

static void find_first_row(Table *table) {
    while (table->first_row < MIN(table->rows->len, ROWS_SAMPLED) &&
           !is_about_input(table, table->first_row)) {
        const Row *row = table->rows->pdata[table->first_row++];
        if (row->count > 1 && *cell(row, table->file_column))
            table->headings = row;
    }
}

/* A column without a heading, among others that have one, is a data frame's index. */
static bool could_hold_classes(const Table *table, int column) {
    bool has_cells = false;
    for (guint i = table->first_row; i < table->rows->len && !has_cells; i++)
        has_cells = *cell(table->rows->pdata[i], column) != '\0';
    bool is_index = column == 0 && table->headings && !*cell(table->headings, column);
    return has_cells && column != table->file_column && !is_index;
}

static int find_class_column(const Table *table, const char *wanted, GError **error) {
    g_autoptr(GString) choices = g_string_new(NULL);
    int count = 0, last = -1, headed_count = 0, headed = -1;
    for (int column = 0; column < table->width; column++) {
        if (!could_hold_classes(table, column))
            continue;
        const char *heading = cell(table->headings, column);
        g_autofree char *number = g_strdup_printf("%d", column + 1);
        if (wanted && (g_ascii_strcasecmp(wanted, heading) == 0 || g_str_equal(wanted, number)))
            return column;
        g_string_append_printf(choices, "%s%s", count++ ? ", " : "", *heading ? heading : number);
        last = column;
        headed_count += rows_says(heading, class_headings);
        headed = rows_says(heading, class_headings) ? column : headed;
    }
    if (!wanted && (count == 1 || headed_count == 1))
        return count == 1 ? last : headed;
    if (!count)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: has no rows of a file and its class",
                   table->origin);
    else if (wanted)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: has no column of classes '%s', only %s",
                   table->origin, wanted, choices->str);
    else
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "%s: has several columns of classes; pick one with --column: %s", table->origin,
                   choices->str);
    return -1;
}

/* Tables that were joined have their headings more than once. */
static bool is_remark(const Table *table, const Row *row) {
    const char *name = cell(row, table->file_column);
    return (row->cells[0][0] == '#' ||
            (table->headings && g_str_equal(name, cell(table->headings, table->file_column)))) &&
           !names_input(table, name);
}

bool labels_from_table(TrialList *list, char *text, const char *folder, const char *column,
                       GError **error) {
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(g_free);
    Table table = {.origin = list->origin, .folder = folder, .rows = rows};
    read_rows(&table, text);
    table.file_column = find_file_column(&table);
    find_first_row(&table);
    int class_column = find_class_column(&table, column, error);
    for (guint i = table.first_row; class_column >= 0 && i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        Trial trial = {.name = cell(row, table.file_column),
                       .label = cell(row, class_column),
                       .line = row->line};
        if (is_remark(&table, row))
            continue;
        if (!*trial.name || !*trial.label)
            return rows_refuse(list->origin, row->line, error, "has no %s",
                               *trial.name ? "class" : "file");
        trial_list_add(list, &trial);
    }
    return class_column >= 0;
}

static int compare_names(const void *first, const void *second) {
    return listing_compare(*(char *const *)first, *(char *const *)second);
}

/* Those that are neither hidden nor inputs themselves, in name order. */
static GPtrArray *list_subfolders(const char *path, GError **error) {
    g_autoptr(GError) cause = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &cause);
    if (!folder) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", cause->message);
        return NULL;
    }
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name = NULL; (name = g_dir_read_name(folder));) {
        g_autofree char *entry = g_build_filename(path, name, NULL);
        if (name[0] != '.' && g_file_test(entry, G_FILE_TEST_IS_DIR) && !listing_is_data_set(entry))
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

typedef struct {
    TrialList *list;
    const Reader *reader;
} Tree;

/* Those that `run` would take from the folder. One without any stands for itself there. */
static bool add_inputs(Tree tree, const char *folder, const char *below, const char *label,
                       GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *const[]){folder, NULL});
    for (guint i = 0; i < inputs->len; i++) {
        const GpnpuInput *input = inputs->pdata[i];
        if (g_str_equal(input->name, folder) || cursor_passes_over(tree.reader, input))
            continue;
        if (!label)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "%s: lies in no subfolder, so it has no class; move it into one, or "
                              "give --labels FILE",
                              input->name);
        g_autofree char *file = g_path_get_basename(input->name);
        Trial trial = {.name = trial_list_keep(tree.list, g_build_filename(below, file, NULL)),
                       .label = label};
        trial_list_add(tree.list, &trial);
    }
    return true;
}

/* `below` is the way from the list's origin. `label` is NULL for the origin itself. */
static bool add_folder(Tree tree, const char *below, const char *label, int depth, GError **error) {
    g_autofree char *folder = g_build_filename(tree.list->origin, below, NULL);
    if (depth > MOST_FOLDER_DEPTH)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is more than %d folders deep", folder,
                          MOST_FOLDER_DEPTH);
    g_autoptr(GPtrArray) subfolders = list_subfolders(folder, error);
    if (!subfolders || !add_inputs(tree, folder, below, label, error))
        return false;
    for (guint i = 0; i < subfolders->len; i++) {
        const char *way =
            trial_list_keep(tree.list, g_build_filename(below, subfolders->pdata[i], NULL));
        if (!add_folder(tree, way, label ? label : way, depth + 1, error))
            return false;
    }
    return true;
}

bool labels_from_subfolders(TrialList *list, const Reader *reader, GError **error) {
    return add_folder((Tree){list, reader}, "", NULL, 0, error);
}
