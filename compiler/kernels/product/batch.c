/* A body computes a *batch* of outputs at a time, whose sums are in registers at once, so that none
 * waits for its own results. */
#include "compiler/kernels/product/product.h"

enum {
    USUAL_SUMS = 4, /* one more than the latency of a MAC or a product */
    POOLED_SUMS =
        12, /* each position of a pool restarts the bus; it takes as many registers again */
    WIDEST_BANDED_BATCH = 8,
};

int tile_batch_axis(const Tile *tile) {
    const int64_t *extents = tile->block.extents;
    if (tile->dataflow == DATAFLOW_OUTPUT_STATIONARY)
        return extents[CHANNELS] == 1 && !tile->banded ? GROUPS : CHANNELS;
    return extents[COLUMNS] < USUAL_SUMS - 1 && extents[ROWS] > extents[COLUMNS] ? ROWS : COLUMNS;
}

/* A batch that divides the outputs spares the code of a remainder. */
int64_t tile_usual_batch(const Tile *tile) {
    const Layer *layer = tile->layer;
    int64_t outputs = tile->block.extents[tile_batch_axis(tile)];
    bool restarts = tile->dataflow == DATAFLOW_OUTPUT_STATIONARY &&
                    (layer_positions(layer) > 1 || !layer->constant);
    int64_t most = MAX(POOLED_SUMS / layer_sums(layer), 1);
    int64_t usual = restarts ? most : MIN(USUAL_SUMS, most);
    if (layer->epilogue.elementwise)
        usual = MIN(usual, MAX(layer->epilogue.lanes, 2));
    const int64_t near[] = {usual, usual - 1, usual + 1, usual - 2, usual + 2};
    for (size_t index = 0; index < G_N_ELEMENTS(near); index++)
        if (near[index] >= MIN(usual, USUAL_SUMS - 1) && near[index] <= most &&
            outputs % near[index] == 0)
            return near[index];
    return MIN(usual, outputs);
}

static Band band_of(const Tile *tile, int64_t channel, int member) {
    return tile->layer->row_bands[layer_row(tile->layer, 0, channel, member)];
}

/* Whether the batch from `channel` on has the bands of the one before it, `shift` further on. */
static bool repeats_batch(const Tile *tile, int64_t channel, int64_t shift) {
    for (int64_t own = channel; own < channel + tile->batch; own++) {
        for (int member = 0; member < tile->layer->requantising.members; member++) {
            Band now = band_of(tile, own, member),
                 before = band_of(tile, own - tile->batch, member);
            if (now.first != before.first + shift || now.end != before.end + shift)
                return false;
        }
    }
    return true;
}

Slide tile_slide(const Tile *tile, int64_t first_channel) {
    int64_t whole = (tile->block.extents[CHANNELS] - first_channel) / tile->batch;
    if (whole < 2)
        return (Slide){1, 0};
    Slide slide = {1, band_of(tile, first_channel + tile->batch, 0).first -
                          band_of(tile, first_channel, 0).first};
    while (slide.batches < whole &&
           repeats_batch(tile, first_channel + slide.batches * tile->batch, slide.shift))
        slide.batches++;
    return slide;
}

int64_t tile_choose_banded_batch(Tile *tile) {
    const int64_t channels = tile->block.extents[CHANNELS];
    const int64_t widest =
        CLAMP(2L * WIDEST_BANDED_BATCH / layer_sums(tile->layer), 1, WIDEST_BANDED_BATCH);
    Tile trial = *tile;
    int64_t least = INT64_MAX;
    for (trial.batch = MIN(USUAL_SUMS - 1, widest); trial.batch <= widest; trial.batch++) {
        int64_t written = 0;
        for (int64_t channel = 0; channel < channels;
             channel += tile_slide(&trial, channel).batches * trial.batch)
            written += MIN(trial.batch, channels - channel);
        if (written < least) {
            least = written;
            tile->batch = trial.batch;
        }
    }
    return least;
}
