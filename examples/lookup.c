// Reads a stored local size from C.
//   cc lookup.c -lsqlite3 -o lookup
//   ./lookup tunings.db PLATFORM MODEL COMPUTE_UNITS CONFIG_ID
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static const char QUERY[] =
    "SELECT global_x, global_y, global_z, local_x, local_y, local_z FROM best_sizes "
    "WHERE platform = ? AND model = ? AND compute_units = ? AND config_id = ?";

int main(int argc, char **argv)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *query = NULL;
    if (argc != 6) {
        fprintf(stderr, "usage: %s DATABASE PLATFORM MODEL COMPUTE_UNITS CONFIG_ID\n", argv[0]);
        return 2;
    }
    if (sqlite3_open_v2(argv[1], &db, SQLITE_OPEN_READONLY, NULL) || sqlite3_prepare_v2(db, QUERY, -1, &query, NULL)) {
        fprintf(stderr, "%s: %s\n", argv[1], sqlite3_errmsg(db));
        sqlite3_close(db);
        return 2;
    }
    sqlite3_bind_text(query, 1, argv[2], -1, SQLITE_STATIC);
    sqlite3_bind_text(query, 2, argv[3], -1, SQLITE_STATIC);
    sqlite3_bind_int(query, 3, atoi(argv[4]));
    sqlite3_bind_text(query, 4, argv[5], -1, SQLITE_STATIC);

    // NULL reads as 0: an axis that the launch lacks or, in local_x, "let the driver choose".
    size_t size[6] = {0};
    int rows = 0;
    for (; sqlite3_step(query) == SQLITE_ROW; rows++)
        for (int i = 0; i < 6; i++) size[i] = (size_t)sqlite3_column_int64(query, i);
    sqlite3_finalize(query);
    sqlite3_close(db);

    // Several rows mean that several launches share this config_id, which is no answer either.
    if (rows != 1) {
        puts("miss: pass NULL as the local size");
        return 1;
    }
    // clEnqueueNDRangeKernel(queue, kernel, dimensions, NULL, size, size[3] ? size + 3 : NULL, ...)
    printf("global %zu %zu %zu, local %zu %zu %zu\n", size[0], size[1], size[2], size[3], size[4], size[5]);
    return 0;
}
