/* A link's rate, schedule or trace, as bytes by time and time by bytes. */
#include "link.h"
#include <math.h>

enum { TIME, BYTES };

static double cell(const struct table *table, size_t row, size_t column)
{
    return table->cells[row * table->columns + column];
}

/* The last row with at most this value in the column, or the first. */
size_t row_at(const struct table *table, size_t column, double value)
{
    size_t low = 0, high = table->rows;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (cell(table, middle, column) <= value)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static double between(const struct table *curve, size_t row, size_t from, size_t to, double value)
{
    double span = cell(curve, row + 1, from) - cell(curve, row, from);
    double share = span > 0 ? (value - cell(curve, row, from)) / span : 1;
    return cell(curve, row, to) + share * (cell(curve, row + 1, to) - cell(curve, row, to));
}

double bytes_by(const struct capacity *capacity, double at_s)
{
    const struct table *curve = &capacity->curve;
    if (!curve->rows)
        return at_s * capacity->rate_bps / 8;
    size_t last = curve->rows - 1;
    double end_s = cell(curve, last, TIME), total = cell(curve, last, BYTES);
    if (capacity->rate_bps > 0 && at_s >= end_s)
        return total + (at_s - end_s) * capacity->rate_bps / 8;
    double rounds = floor(at_s / end_s), within_s = at_s - rounds * end_s;
    size_t row = row_at(curve, TIME, within_s);
    if (capacity->in_steps || row == last)
        return rounds * total + cell(curve, row, BYTES);
    return rounds * total + between(curve, row, TIME, BYTES, within_s);
}

double time_for(const struct capacity *capacity, double bytes)
{
    const struct table *curve = &capacity->curve;
    if (!curve->rows)
        return bytes * 8 / capacity->rate_bps;
    size_t last = curve->rows - 1;
    double end_s = cell(curve, last, TIME), total = cell(curve, last, BYTES);
    if (capacity->rate_bps > 0 && bytes >= total)
        return end_s + (bytes - total) * 8 / capacity->rate_bps;
    bytes -= 1e-3; /* so that a frame which just fits doesn't wait for the next chance */
    double rounds = floor(bytes / total), within = bytes - rounds * total;
    size_t row = row_at(curve, BYTES, within);
    if (row == last)
        return (rounds + 1) * end_s;
    if (capacity->in_steps)
        return rounds * end_s + cell(curve, row + 1, TIME);
    return rounds * end_s + between(curve, row, BYTES, TIME, within);
}
