/* Runs one pass by itself, on a tile program that is read from text. */
#include "compiler/schedule/passes.h"
#include "compiler/schedule/tiling/kernels.h"
#include "compiler/tile/text.h"
#include "compiler/tile/verify.h"

/* Kernels trust that their nodes belong together. So a text may name only the calls that lowering
 * and fusing make of the graph, and copies. */
typedef struct {
    const Arithmetic *arithmetic;
    GPtrArray *calls;
} Repertoire;

static bool is_call_of(const KernelCall *call, const char *kernel, Node *const *nodes, int count) {
    bool is_same = g_str_equal(call->kernel->name, kernel) && (int)call->nodes->len == count;
    for (int index = 0; is_same && index < count; index++)
        is_same = call_node(call, (guint)index)->index == nodes[index]->index;
    return is_same;
}

static KernelCall *known_call(const void *user, const char *kernel, Node *const *nodes, int count) {
    const Repertoire *repertoire = user;
    bool is_known = count == 1 && g_str_equal(kernel, "copy");
    for (guint index = 0; !is_known && index < repertoire->calls->len; index++)
        is_known = is_call_of(repertoire->calls->pdata[index], kernel, nodes, count);
    return is_known ? call_of_kernel(repertoire->arithmetic, kernel, nodes, count) : NULL;
}

static void add_calls(GPtrArray *calls, const TileProgram *program) {
    EACH_STATEMENT (statement, program->cores[0])
        if (statement->kind == STATEMENT_KERNEL)
            g_ptr_array_add(calls, statement->kernel);
}

static bool read_program(Schedule *schedule, const char *text, GError **error) {
    g_auto(Schedule) usual =
        schedule_new(schedule->graph, schedule->machine, &schedule->options, 1);
    g_autoptr(GPtrArray) calls = g_ptr_array_new();
    if (!pass_lower(&usual, error))
        return false;
    add_calls(calls, usual.tiles);
    if (!pass_fuse(&usual, error))
        return false;
    add_calls(calls, usual.tiles);
    const TileNames names = {schedule->graph, known_call,
                             &(Repertoire){schedule->arithmetic, calls}};
    return tile_program_parse(schedule->tiles, text, &names, error) &&
           tile_program_verify(schedule->tiles, error);
}

char *schedule_run_pass(const Graph *graph, const GpnpuMachine *machine,
                        const ScheduleOptions *options, const char *text, const char *name,
                        GError **error) {
    const SchedulePass *pass = schedule_passes;
    while (name && pass->name && !(pass->run && g_str_equal(pass->name, name)))
        pass++;
    if (!pass->name) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no pass '%s' over the tile IR", name);
        return NULL;
    }
    g_auto(Schedule) schedule = schedule_new(graph, machine, options, gpnpu_machine_cores(machine));
    if (!read_program(&schedule, text, error))
        return NULL;
    if (name &&
        !(pass_admits(pass, schedule.tiles, error) && schedule_step(&schedule, pass, error)))
        return NULL;
    return tile_program_print(schedule.tiles);
}
