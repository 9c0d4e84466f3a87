/* The command line: words of the form NAME=NUMBER. */
#include "link.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

_Noreturn void die(const char *what)
{
    perror(what);
    exit(1);
}

double option(char *const *words, const char *prefix, const char *name, double least, double most)
{
    char start[64];
    size_t length = (size_t)snprintf(start, sizeof start, "%s%s=", prefix, name);
    for (; *words; words++) {
        if (strncmp(*words, start, length) != 0)
            continue;
        char *end = NULL;
        double value = strtod(*words + length, &end);
        if (end != *words + length && !*end && !isnan(value) && value >= least && value <= most)
            return value;
    }
    fprintf(stderr, "%s needs a number from %g to %g\n", start, least, most);
    exit(2);
}

/* The option is a descriptor, or -1 for no table. */
struct table table_option(char *const *words, const char *prefix, const char *name, size_t columns)
{
    struct table table = {.columns = columns};
    struct stat file;
    int descriptor = (int)option(words, prefix, name, -1, 1e6);
    if (descriptor < 0)
        return table;
    if (fstat(descriptor, &file) < 0)
        die(name);
    size_t size = (size_t)file.st_size;
    table.rows = size / (columns * sizeof(double));
    table.cells = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0);
    if (table.cells == MAP_FAILED)
        die(name);
    return table;
}

/* The whole of a file that others read too, or NULL for -1. */
void *shared_option(char *const *words, const char *name, double least, size_t *size)
{
    struct stat file;
    int descriptor = (int)option(words, "", name, least, 1e6);
    if (descriptor < 0)
        return NULL;
    if (fstat(descriptor, &file) < 0)
        die(name);
    *size = (size_t)file.st_size;
    void *mapping = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapping == MAP_FAILED)
        die(name);
    return mapping;
}
