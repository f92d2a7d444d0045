// Defines TRANSFORM, which turns LANES channels of one patch into one tile. It is included once for each width.
// READ, LOAD_CHANNEL and WRITE move LANES adjacent channels, and WRITE_PLANES a tile's row of as many NCHW planes.
// COLUMNS is TILE_W, or a number of adjacent patches that are one column wide.

#define real VEC(float, LANES)

// PoCL would compile an inlined copy three times for each local size, and keep its arrays for every work-item.
#if CPU
__attribute__((noinline))
#else
__attribute__((always_inline))
#endif
static void TRANSFORM(global const TYPE *src, global TYPE *dst, Tile tile, uint c EPILOGUE_PARAMETERS)
{
    src += tile.source + c;
    EPILOGUE_LOAD

    real rows[PATCH_H][COLUMNS];
    UNROLL for (uint r = 0; r < PATCH_H; r++) {
#if COLUMNS > TILE_W
        UNROLL for (uint j = 0; j < COLUMNS; j++) {
            global const TYPE *p = src + (r * tile.plane + min(j, tile.width - 1 - tile.left) * tile.channels);
            PREFETCH(p, COLUMNS * tile.channels * sizeof(TYPE), 0); // READ looks only into the next column
            rows[r][j] = READ(p);
        }
#else
        real x[PATCH_W];
        UNROLL for (uint q = 0; q < PATCH_W; q++, src += tile.plane) x[q] = READ(src);
        UNROLL for (uint j = 0; j < TILE_W; j++) DOT(rows[r][j], AT(TILE_W, KERNEL_W)[j], PATCH_W, x, );
#endif
    }

    UNROLL for (uint i = 0; i < TILE_H; i++) {
        real pixels[COLUMNS];
        UNROLL for (uint j = 0; j < COLUMNS; j++) {
            real value;
            DOT(value, AT(TILE_H, KERNEL_H)[i], PATCH_H, rows, [j]);
            EPILOGUE_APPLY
            pixels[j] = value;
        }
        const uint y = tile.top + i;
#ifdef NCHW
        const uint index = ((tile.batch * tile.channels + c) * tile.height + y) * tile.width + tile.left;
        if (y < tile.height) WRITE_PLANES(pixels, dst, index, tile, i);
#else
        global TYPE *out = dst + (((tile.batch * tile.height + y) * tile.width + tile.left) * tile.channels + c);
        UNROLL for (uint j = 0; j < TILE_W; j++, out += tile.channels)
            if (y < tile.height && tile.left + j < tile.width) WRITE(pixels[j], out);
#endif
    }
}

#undef real
#undef LOAD_CHANNEL
#undef LANES
#undef COLUMNS
#undef TRANSFORM
#undef READ
#undef WRITE
#undef WRITE_PLANES
