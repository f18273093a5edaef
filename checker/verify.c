/* A checker for mwpy's football-pool certificates, formats 1 and 2. It was written from their
 * specification, docs/certificates.md, and shares no code with the search or the first checker.
 *
 *     cc -std=c11 -O3 -o verify verify.c -lz && ./verify FOLDER     (0 accepts, 1 rejects)
 *
 * THE CLAIM. Words have n coordinates and q symbols. A code is a set of words such that every word
 * is within Hamming distance R of one of them. The claim is that no code has exactly M < q^n words.
 * A smaller code could be filled up to M words, so then K_q(n,R), the least size, is above M.
 *
 * TERMS. Words are numbered in base q, coordinate 0 first. A slab is the words with one coordinate
 * fixed, and a block those with two. The blocks of coordinates 0 and 1 are the cells: cell aq + b,
 * in row a and column b, has the w = q^(n-2) words from (aq + b)w on. A code's table lists its
 * count in each cell. An equivalence permutes the coordinates and the symbols of each, and so maps
 * codes to codes, blocks to blocks and slabs to slabs. A code is normal if
 *   1. cell 0 has the least count, s, of any block;
 *   2. of the blocks with that count, each in the table of its own two coordinates, cell 0 has the
 *      least sum beside it, that is, in the rest of its row and its column;
 *   3. no image of its table under the equivalences of coordinates 0 and 1 is less, by cell 0, then
 *      by the sum beside cell 0, then as a list.
 * Every code is equivalent to a normal one: move a block that meets 1 and 2 to cell 0, and take the
 * least image of the table, in which cell 0 still meets them. So only normal codes need refuting.
 *
 * THE PROOF is made of trees of steps. A step derives a Statement from its children, which this
 * program computes itself. The comment on each step says why a false statement has a false child.
 * A tree may leave a statement open, if a later tree starts from it. Children are deeper than their
 * parent, so a deepest false statement cannot exist, and the claim, which starts a tree, is true.
 *
 * All arithmetic is in integers. Open statements are remembered by their SHA-256 digests. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef unsigned long long u64;
typedef int64_t i64;

#define UNSET UINT32_MAX
#define FOR(i, count) for (int i = 0; i < (int)(count); i++)
enum { MAX_N = 8, MAX_WORDS = 729, MAX_CELLS = 16, MAX_ENTRIES = 877, MAX_PIECE = 1 << 27 };
enum { OUT, IN, FREE };

typedef struct { u32 count; size_t width; u8 *bytes; } List; /* `count` rows of `width` bytes */

/* "No code of M words meets all of these fields that are set." With neither tables nor fixings, it
 * speaks only of normal codes, with exactly s words in cell 0. The claim has M alone. */
typedef struct {
    u32 M, depth;
    u32 s;              /* Every block holds s words or more. */
    List roots;         /* One of these sets of s words is all that the code has in cell 0. */
    List tables;        /* One of these is its table or its folded table, followed by a floor: a */
                        /* count that every slab of coordinates 2 and up reaches. */
    bool fixings;       /* It has the words marked IN, and outside cell 0 none marked OUT. */
    u8 mark[MAX_WORDS]; /* Always OUT in cell 0. Without fixings, FREE everywhere else. */
} Statement;            /* With tables or fixings, there is exactly one root. */

static int q, n, R, words, cells, w;
static u32 claimed, part, parts; /* The claim's M. For a whole claim, parts is 0. */
static char file[4200];          /* These four say where a rejection happened. */
static u64 piece_start = UINT64_MAX;
static struct { u32 M, s, depth; int letter; } step;
static u8 piece[MAX_PIECE];
static const u8 *next, *end; /* What is left to read of the inflated piece */

/* ---- Errors, memory, lists and reading ---- */

static _Noreturn void reject(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "rejected: %s", file);
    if (piece_start != UINT64_MAX) fprintf(stderr, ", the piece at byte %llu", piece_start);
    if (step.letter)
        fprintf(stderr, ", step %c before its byte %td (size %d, smallest block %d, depth %d)",
                step.letter, next - piece, (int)step.M, (int)step.s, (int)step.depth);
    fputs(": ", stderr);
    vfprintf(stderr, format, values);
    fputs("\n", stderr);
    va_end(values);
    exit(1);
}
#define REQUIRE(condition, ...) ((condition) ? (void)0 : reject(__VA_ARGS__))

static u64 held; /* bytes; the limit is no rule of the proof */
static void *allocate(u64 size) {
    void *memory = (held += size) < INT32_MAX ? malloc(size + 1) : NULL;
    REQUIRE(memory, "checking needs over 2 GiB, or more memory than there is");
    return memory;
}
static void release(void *memory, u64 size) { free(memory), held -= size; }

static u8 *row(const List *list, u32 i) { return list->bytes + i * list->width; }
static u64 bytes_in(u32 count, size_t width) { return count == UNSET ? 0 : (u64)count * width; }
static List new_list(u32 count, size_t width) {
    return (List){count, width, allocate(bytes_in(count, width))};
}
static List list_of(u32 count, size_t width, const u8 *bytes) {
    List list = new_list(count, width);
    if (bytes_in(count, width)) memcpy(list.bytes, bytes, bytes_in(count, width));
    return list;
}
static List copy(List list) { return list_of(list.count, list.width, list.bytes); }
static void drop(List list) { release(list.bytes, bytes_in(list.count, list.width)); }
/* A list is filtered in place: keep() each row that stays, in order, and then cut() the rest. */
static void keep(List *list, u32 i, u32 *kept) {
    memmove(row(list, (*kept)++), row(list, i), list->width);
}
static void cut(List *list, u32 kept) {
    if (kept == list->count) return;
    List shorter = list_of(kept, list->width, list->bytes);
    drop(*list), *list = shorter;
}
static size_t sort_width;
static int by_bytes(const void *a, const void *b) { return memcmp(a, b, sort_width); }
static void sort_distinct(List *list) {
    u32 kept = 0;
    sort_width = list->width;
    qsort(list->bytes, list->count, list->width, by_bytes);
    FOR(i, list->count)
        if (!kept || by_bytes(row(list, kept - 1), row(list, i))) keep(list, i, &kept);
    cut(list, kept);
}

/* Every read of a piece goes through take(). Integers are little-endian. */
static const u8 *take(u64 size) {
    REQUIRE(size <= (u64)(end - next), "the piece ends too soon");
    return (next += size) - size;
}
static u32 little(const u8 *bytes, int size) {
    u32 value = 0;
    FOR(i, size) value |= (u32)bytes[i] << 8 * i;
    return value;
}
static u32 number(int size) { return little(take(size), size); }

/* ---- SHA-256, as in FIPS 180-4 ---- */

static u32 rotate(u32 x, int by) { return x >> by | x << (32 - by); }
static void sha256(const u8 *data, u64 size, u8 digest[32]) {
    static const u32 K[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2};
    u32 hash[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                   0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    u64 padded = (size + 72) / 64 * 64;
    for (u64 start = 0; start < padded; start += 64) {
        u32 W[64] = {0}, v[8];
        FOR(i, 64) {
            u64 at = start + i;
            W[i / 4] = W[i / 4] << 8 | (at < size ? data[at] : at == size ? 0x80 : 0);
        }
        if (start + 64 == padded) W[14] = (u32)(size >> 29), W[15] = (u32)(size << 3);
        for (int i = 16; i < 64; i++)
            W[i] = W[i - 16] + (rotate(W[i - 15], 7) ^ rotate(W[i - 15], 18) ^ W[i - 15] >> 3) +
                   W[i - 7] + (rotate(W[i - 2], 17) ^ rotate(W[i - 2], 19) ^ W[i - 2] >> 10);
        memcpy(v, hash, sizeof v);
        FOR(i, 64) {
            u32 a = v[0], e = v[4];
            u32 t = v[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                    ((e & v[5]) ^ (~e & v[6])) + K[i] + W[i];
            u32 u = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) +
                    ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
            v[7] = v[6], v[6] = v[5], v[5] = e, v[4] = v[3] + t;
            v[3] = v[2], v[2] = v[1], v[1] = a, v[0] = t + u;
        }
        FOR(i, 8) hash[i] += v[i];
    }
    FOR(i, 32) digest[i] = (u8)(hash[i / 4] >> (24 - 8 * (i % 4)));
}

/* ---- The space ---- */

static u8 digit[MAX_WORDS][MAX_N];
static List cell_group, root_group; /* The equivalences of coordinates 0 and 1, and of the others */
/* A row of multipliers has an entry for each word, block and slab of coordinates 2 and up, and a
 * last one. A word's terms are the entries of the words near it, of its blocks and of its slabs. */
static int first_slab, entries, term_count[MAX_WORDS];
static u16 terms[MAX_WORDS][MAX_ENTRIES];

static int power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }
static int factorial(int k) { return k ? k * factorial(k - 1) : 1; }
static u64 binomial(int from, int k) { /* or a number above 2^50, if the true one is too */
    u64 value = 1;
    for (int i = 1; i <= k && value <= 1ULL << 50; i++) value = value * (from - k + i) / i;
    return value;
}
static bool covers(int x, int y) {
    int distance = 0;
    FOR(c, n) distance += digit[x][c] != digit[y][c];
    return distance <= R;
}
/* The image of a word of m coordinates. Its coordinate c is coordinate order[c], renamed. */
static int image_of(int x, int m, const u8 *order, const u8 *renaming) {
    int image = 0;
    FOR(c, m) image = image * q + renaming[c * q + digit[x][n - m + order[c]]];
    return image;
}
/* Makes the permutation of 0 to k - 1 numbered `index` modulo k!, and returns index / k!. */
static int permutation(int index, int k, u8 *out) {
    FOR(i, k) {
        int j = index % (i + 1);
        out[i] = (u8)i, out[i] = out[j], out[j] = (u8)i, index /= i + 1;
    }
    return index;
}
/* All m!(q!)^m equivalences of m coordinates, each as the images of the q^m words */
static List equivalences(int m) {
    List group = new_list(factorial(m) * power(factorial(q), m), power(q, m));
    FOR(g, group.count) {
        u8 order[MAX_N], renaming[MAX_N * 4];
        int rest = permutation(g, m, order);
        FOR(c, m) rest = permutation(rest, q, renaming + c * q);
        FOR(x, group.width) row(&group, g)[x] = (u8)image_of(x, m, order, renaming);
    }
    return group;
}
static void build_space(void) {
    cells = q * q, w = words / cells;
    first_slab = words + n * (n - 1) / 2 * cells, entries = first_slab + (n - 2) * q + 1;
    FOR(x, words) FOR(c, n) digit[x][c] = (u8)(x / power(q, n - 1 - c) % q);
    FOR(x, words) {
        u16 *term = terms[x];
        int pair = 0;
        FOR(y, words) if (covers(x, y)) *term++ = (u16)y;
        FOR(i, n) for (int j = i + 1; j < n; j++)
            *term++ = (u16)(words + pair++ * cells + digit[x][i] * q + digit[x][j]);
        FOR(c, n - 2) *term++ = (u16)(first_slab + c * q + digit[x][c + 2]);
        term_count[x] = (int)(term - terms[x]);
    }
    cell_group = equivalences(2), root_group = equivalences(n - 2);
}

/* ---- Step R: the roots ----
 * If the roots are in different classes under the equivalences of coordinates 2 and up, and these
 * classes hold C(w, s) sets, then every set of s words of cell 0 is equivalent to a root. Such an
 * equivalence keeps the table and permutes the blocks, so a normal code stays normal.
 *
 * A class is named by its least member that holds word 0, as a bit set. The equivalences that map
 * a root to that member are as many as those that fix the root, which gives the class's size. */
static List read_roots(int s) {
    u32 count = number(4);
    REQUIRE(count != UNSET && (s > 0 || count == 1), "the list of roots is not complete");
    List roots = list_of(count, s, take((u64)count * s));
    if (s == 0) return roots;
    int each = root_group.count / w, filled[81] = {0}; /* `each` equivalences map a word to 0. */
    List to_zero = new_list(root_group.count, w), names = new_list(count, 16);
    FOR(g, root_group.count) FOR(x, w) if (row(&root_group, g)[x] == 0)
        memcpy(row(&to_zero, x * each + filled[x]++), row(&root_group, g), w);
    u64 sets = 0, bit[81][2] = {{0}};
    FOR(x, w) bit[x][x / 64] = 1ULL << x % 64;
    FOR(r, count) {
        const u8 *root = row(&roots, r);
        FOR(i, s) REQUIRE(root[i] < w && (!i || root[i - 1] < root[i]), "root %d is no set", r);
        u64 least[2] = {UINT64_MAX, UINT64_MAX}, fixing = 0;
        FOR(i, s) FOR(g, each) {
            const u8 *map = row(&to_zero, root[i] * each + g);
            u64 set[2] = {0, 0};
            FOR(j, s) FOR(half, 2) set[half] |= bit[map[root[j]]][half];
            if (set[0] < least[0] || (set[0] == least[0] && set[1] < least[1]))
                least[0] = set[0], least[1] = set[1], fixing = 0;
            fixing += set[0] == least[0] && set[1] == least[1];
        }
        memcpy(row(&names, r), least, 16);
        sets += root_group.count / fixing;
    }
    sort_distinct(&names);
    REQUIRE(names.count == count, "two roots are equivalent");
    REQUIRE(sets == binomial(w, s), "the list of roots is not complete");
    drop(to_zero), drop(names);
    return roots;
}

/* ---- Steps T and F: the tables ----
 * A normal code's table has s in cell 0, from s to w in the others, and the sum M. It meets rule 3,
 * and has enough words near each cell to cover it. T lists all such tables, with their floors. */

static int beside(const u8 *table) {
    int sum = 0;
    for (int i = 1; i < q; i++) sum += table[i] + table[i * q];
    return sum;
}
static bool meets_rule_3(const u8 *table) {
    FOR(g, cell_group.count) {
        u8 image[MAX_CELLS];
        if (table[row(&cell_group, g)[0]] > table[0]) continue; /* No cell is below cell 0. */
        FOR(c, cells) image[c] = table[row(&cell_group, g)[c]];
        int more = beside(image) - beside(table);
        if (more < 0 || (more == 0 && memcmp(image, table, cells) < 0)) return false;
    }
    return true;
}
/* By rule 2, the two slabs through any block of s words hold A or more together. Take a smallest
 * slab, of t >= qs words, and cut it into q blocks by another coordinate. If t < q(s + 1), at least
 * k = q(s + 1) - t of them have exactly s words. The q slabs across hold M words in all, each at
 * least t, and k of them at least A - t. So t is no less than the first value that passes here. */
static int floor_of(const u8 *table, int M) {
    int s = table[0], A = 2 * s + beside(table), t = q * s;
    for (int k = q; k > 0 && k * (A - t > t ? A - t : t) + (q - k) * t > M; k--) t++;
    return t;
}
static int reach[MAX_CELLS][MAX_CELLS]; /* How many words of cell c any one word of cell d covers */
/* Appends, in lexicographic order, every way to put `left` words into the cells from `cell` on. */
static void fill(List *list, u32 *found, u8 *table, int cell, int left, int M) {
    if (cell < cells) {
        int s = table[0], most = left - s * (cells - 1 - cell);
        for (int count = cell == cells - 1 ? left : s; count <= most && count <= w; count++)
            table[cell] = (u8)count, fill(list, found, table, cell + 1, left - count, M);
        return;
    }
    FOR(c, cells) {
        int covered = 0;
        FOR(d, cells) covered += table[d] * reach[c][d];
        if (covered < w) return;
    }
    if (!meets_rule_3(table)) return;
    table[cells] = (u8)floor_of(table, M);
    memcpy(row(list, (*found)++), table, cells + 1);
}
/* F lists their folded images, which say less: row 1 has each column's sum over rows 1 and up, and
 * later rows have 255, which is no cell's count. For q = 2 this changes nothing. */
static List list_tables(int M, int s, bool fold) {
    static struct { int M; List list; } known[82][2]; /* Every root asks for the same list. */
    List *list = &known[s][fold].list;
    if (list->bytes && known[s][fold].M == M) return copy(*list);
    if (list->bytes) drop(*list);
    u64 ways = binomial(M - cells * s + cells - 2, cells - 2);
    REQUIRE(ways <= 3000000, "there are over 3,000,000 tables to consider");
    memset(reach, 0, sizeof reach);
    FOR(x, words) FOR(d, cells) reach[x / w][d] += covers(x, d * w);
    u8 table[MAX_CELLS + 1] = {(u8)s};
    u32 found = 0;
    *list = new_list((u32)ways, cells + 1), known[s][fold].M = M;
    fill(list, &found, table, 1, M - s, M);
    cut(list, found);
    if (fold) {
        FOR(i, found) for (int c = 2 * q; c < cells; c++)
            row(list, i)[q + c % q] += row(list, i)[c], row(list, i)[c] = 255;
        sort_distinct(list);
    }
    return copy(*list);
}
static bool has_tables(const Statement *st) { return st->tables.count != UNSET; }
static bool folded(const Statement *st) {
    return has_tables(st) && q > 2 && st->tables.bytes[cells - 1] == 255;
}
static List *rows_of(Statement *st) { return has_tables(st) ? &st->tables : &st->roots; }

/* ---- Step L: an inequality ----
 * Let x be the 0/1 vector of a code that meets the statement with some root and table. Each word
 * has a coverer, and each block and slab holds at least some b: its count in the table, or s, or
 * the floor, or 0. Add these inequalities with multipliers lambda >= 0 and mu >= 0, and subtract
 * nu times sum(x) = M. With a word's reduced cost r = nu - (the multipliers of its terms), that is
 *     sum(lambda) + sum(mu b) - nu M + sum(r x) <= 0.
 * Now r x is r on the root and the words marked IN, at least min(r, 0) on FREE words, and else 0.
 * Putting these in gives the margin. No code has a root or table whose margin is above 0.
 *
 * Multipliers are below 2^16, so |r| < 2^26 and margins are far below 2^63. */

enum { BATCH = 16 }; /* Reduced costs are found for this many rows at once, which vectorizes. */
static int32_t multiplier[MAX_ENTRIES][BATCH], cost[MAX_WORDS][BATCH];
static const u8 *low_bytes, *high_bytes;
static u32 rows_given, rows_used;

static int next_multipliers(void) { /* Returns their place in the batch. */
    REQUIRE(rows_used < rows_given, "the piece has too few rows of multipliers");
    if (rows_used % BATCH == 0) {
        for (u32 k = 0; k < BATCH && rows_used + k < rows_given; k++) {
            size_t start = (size_t)(rows_used + k) * entries;
            FOR(e, entries) multiplier[e][k] = low_bytes[start + e] | high_bytes[start + e] << 8;
        }
        FOR(x, words) {
            int32_t sum[BATCH] = {0};
            FOR(t, term_count[x]) FOR(k, BATCH) sum[k] += multiplier[terms[x][t]][k];
            FOR(k, BATCH) cost[x][k] = multiplier[entries - 1][k] - sum[k];
        }
    }
    return rows_used++ % BATCH;
}
static void apply_inequality(Statement *st) {
    u32 left = number(4), kept = 0;
    int k = next_multipliers();
    i64 common = -(i64)multiplier[entries - 1][k] * st->M; /* What all the rows' margins share */
    FOR(x, words) {
        i64 r = cost[x][k];
        common += multiplier[x][k] + r * ((st->mark[x] == IN) | ((st->mark[x] == FREE) & (r < 0)));
    }
    for (int e = has_tables(st) ? words + cells : words; e < first_slab; e++)
        common += (i64)multiplier[e][k] * st->s;
    if (has_tables(st)) FOR(i, st->s) common += cost[st->roots.bytes[i]][k];

    i64 weight[MAX_CELLS + 1] = {0}; /* of each byte of a table */
    FOR(c, cells) weight[c] = multiplier[words + c][k];
    for (int e = first_slab; e < entries - 1; e++) weight[cells] += multiplier[e][k];
    /* However a folded sum is spread over its cells, each word of it earns their least mu. */
    if (folded(st)) for (int c = 2 * q; c < cells; c++) {
        if (weight[c] < weight[q + c % q]) weight[q + c % q] = weight[c];
        weight[c] = 0;
    }
    List *rows = rows_of(st);
    FOR(i, rows->count) {
        i64 margin = common;
        if (has_tables(st)) FOR(c, cells + 1) margin += weight[c] * row(rows, i)[c];
        else FOR(j, st->s) margin += cost[row(rows, i)[j]][k];
        if (margin <= 0) keep(rows, i, &kept);
    }
    REQUIRE(kept == left, "the inequality leaves %u, not %u", kept, left);
    cut(rows, kept);
}

/* ---- Step B: a branching ----
 * A code has the word (first child), or neither it nor any witness's image of it (second child), or
 * such an image. A witness is an equivalence that maps cells to cells and keeps the marks, the root
 * and each table. It permutes the blocks, and the slabs of coordinates 2 and up. So in the last
 * case its inverse gives a code that meets the statement and has the word. That code may not be
 * normal, but the children have fixings, and so speak of all codes. */

static bool is_permutation(const u8 *values, int k) {
    FOR(i, k) if (!memchr(values, i, k)) return false;
    return true;
}
static int image_by_witness(const Statement *st, int word) {
    const u8 *order = take(n), *renaming = take(n * q);
    REQUIRE(is_permutation(order, n) && order[0] + order[1] == 1, "a witness has a bad order");
    FOR(c, n) REQUIRE(is_permutation(renaming + c * q, q), "a witness has a bad renaming");
    u8 mark[MAX_WORDS];
    memcpy(mark, st->mark, words);
    FOR(i, st->s) mark[st->roots.bytes[i]] = IN;
    FOR(x, words)
        REQUIRE(mark[x] == mark[image_of(x, n, order, renaming)], "a witness moves a mark");
    /* A folded sum is over a column's cells outside row 0, so row 0 must be kept. */
    REQUIRE(!folded(st) || (order[0] == 0 && renaming[0] == 0), "a witness moves row 0 of a fold");
    if (has_tables(st)) FOR(c, cells) {
        int d = image_of(c * w, n, order, renaming) / w;
        FOR(i, st->tables.count)
            REQUIRE(row(&st->tables, i)[c] == row(&st->tables, i)[d], "a witness changes a table");
    }
    return image_of(word, n, order, renaming);
}

/* ---- Trees ---- */

typedef struct Note { struct Note *next; u32 M; u8 digest[32]; } Note;
static Note *open_notes[1 << 20]; /* The open statements, chained by the start of their digests */
static Note *new_notes, *dealt_notes; /* Those that this piece leaves open, and those dealt by D */
static u64 open_count;                /* of the claim's size, as are the dealt ones */
static u32 dealt_count;
static bool claim_started;

static Note **chain_of(const u8 *digest) { return &open_notes[little(digest, 3) >> 4]; }
/* A statement's bytes are six u32 and three lists, as read_statement() takes them. */
static void note(Note **notes, const Statement *st) {
    u32 head[6] = {st->M, st->s, st->depth, st->roots.count, st->tables.count,
                   st->fixings ? (u32)words : UNSET};
    u64 roots = bytes_in(head[3], st->s), tables = bytes_in(head[4], cells + 1);
    u64 marks = bytes_in(head[5], 1), size = 24 + roots + tables + marks;
    u8 *bytes = allocate(size);
    FOR(i, 24) bytes[i] = (u8)(head[i / 4] >> 8 * (i % 4));
    memcpy(bytes + 24, st->roots.bytes, roots);
    memcpy(bytes + 24 + roots, st->tables.bytes, tables);
    memcpy(bytes + 24 + roots + tables, st->mark, marks);
    Note *added = allocate(sizeof *added);
    sha256(bytes, size, added->digest);
    added->M = st->M, added->next = *notes, *notes = added;
    release(bytes, size);
}
/* A tree starts from a claim, or from bytes that note() made. So it is well formed either way. */
static Statement read_statement(void) {
    const u8 *start = next;
    u32 head[6];
    FOR(i, 6) head[i] = number(4);
    Statement st = {.M = head[0], .s = head[1], .depth = head[2], .fixings = head[5] != UNSET};
    st.roots = list_of(head[3], st.s, take(bytes_in(head[3], st.s)));
    st.tables = list_of(head[4], cells + 1, take(bytes_in(head[4], cells + 1)));
    const u8 *marks = take(bytes_in(head[5], 1));
    REQUIRE(st.M <= (u32)words && st.depth < 1U << 31, "a tree's size or depth is too large");
    if (st.depth == 0 && (head[1] & head[3] & head[4] & head[5]) == UNSET) {
        claim_started |= st.M == claimed;
    } else {
        u8 digest[32];
        sha256(start, next - start, digest);
        Note **link = chain_of(digest), *found;
        while ((found = *link) && memcmp(found->digest, digest, 32)) link = &found->next;
        REQUIRE(found, "the tree at its byte %td starts from no open statement", start - piece);
        *link = found->next, open_count -= st.M == claimed;
        release(found, sizeof *found);
    }
    FOR(x, words) st.mark[x] = st.fixings ? marks[x] : x < w ? OUT : FREE;
    return st;
}
static Statement duplicate(const Statement *st) {
    Statement twin = *st;
    twin.roots = copy(st->roots), twin.tables = copy(st->tables);
    return twin;
}
/* Reads the steps that prove `st`, in preorder, and uses it up. Each turn of the loop makes `st`
 * the last child of a step. Earlier children are proved by recursion. */
static void prove(Statement *st, int nesting) {
    REQUIRE(nesting < 2000, "over 2,000 steps wait for a child"); /* to spare the stack */
    Statement child;
    do { /* A statement whose list has no rows left is true, and has no steps. */
        int letter = *take(1);
        step.M = st->M, step.s = st->s, step.depth = st->depth;
        step.letter = letter >= 'A' && letter <= 'Z' ? letter : '?';
        bool has_roots = st->roots.count != UNSET, only_normal = !has_tables(st) && !st->fixings;
        u32 kept = 0;
        if (letter == 'O') { /* Left open for a later piece */
            note(&new_notes, st);
            break;
        }
        if (letter == 'D' && st->M == claimed) note(&dealt_notes, st), dealt_count++;
        st->depth++;
        if (letter == 'S') { /* The q^2 cells are disjoint and hold s or more, so s <= M / q^2. */
            REQUIRE(st->s == UNSET, "the smallest block is already set");
            for (st->s = 0; st->s < st->M / cells; st->s++)
                child = duplicate(st), prove(&child, nesting + 1);
        } else if (letter == 'R') {
            REQUIRE(st->s != UNSET && !has_roots, "it needs a smallest block, and no roots");
            drop(st->roots), st->roots = read_roots(st->s);
        } else if (letter == 'T' || letter == 'F') {
            REQUIRE(st->roots.count == 1 && only_normal, "it needs one root, and nothing more");
            drop(st->tables), st->tables = list_tables(st->M, st->s, letter == 'F');
        } else if (letter == 'L') {
            REQUIRE(has_roots, "it needs roots");
            apply_inequality(st);
        } else if (letter == 'P') { /* A code's row is in the range, or outside it. */
            List *rows = rows_of(st);
            u32 start = number(4), stop = number(4);
            REQUIRE(has_roots && start < stop && stop <= rows->count && stop - start < rows->count,
                    "the range does not split the rows");
            child = *st;
            *rows_of(&child) = list_of(stop - start, rows->width, row(rows, start));
            if (has_tables(st)) child.roots = copy(st->roots);
            else child.tables = copy(st->tables);
            prove(&child, nesting + 1);
            for (u32 i = 0; i < rows->count; i++) if (i < start || i >= stop) keep(rows, i, &kept);
            cut(rows, kept);
        } else if (letter == 'B') {
            u32 word = number(2), witnesses = number(2);
            REQUIRE(st->roots.count == 1, "it needs one root");
            REQUIRE(word < (u32)words && st->mark[word] == FREE, "the word is not free");
            st->fixings = true, child = duplicate(st);
            FOR(i, witnesses) st->mark[image_by_witness(&child, word)] = OUT;
            st->mark[word] = OUT, child.mark[word] = IN;
            prove(&child, nesting + 1);
        } else if (letter == 'D') {
            /* Part K of N keeps every Nth root, and takes the rest on trust. If all N parts deal
             * the same statements, each root of a false one is in a child in some part. */
            u32 K = number(4), N = number(4);
            REQUIRE(parts && K == part && N == parts, "it is not for the claim's part");
            REQUIRE(has_roots && only_normal, "it needs roots, and nothing more");
            FOR(i, st->roots.count) if (i % N == K - 1) keep(&st->roots, i, &kept);
            cut(&st->roots, kept);
        } else {
            reject("there is no step %d", letter);
        }
    } while (rows_of(st)->count > 0);
    drop(st->roots), drop(st->tables);
}

/* ---- Files ---- */

static u64 pieces, inequalities;

/* A piece has a count of rows of multipliers, their low bytes, their high bytes, and trees. */
static void check_piece(void) {
    rows_given = number(4), rows_used = 0;
    low_bytes = take((u64)rows_given * entries), high_bytes = take((u64)rows_given * entries);
    while (next < end) {
        Statement st = read_statement();
        REQUIRE(next == end || *next != 'O', "a tree is left open at its first step");
        prove(&st, 0);
        step.letter = 0;
    }
    REQUIRE(rows_used == rows_given, "some rows of multipliers are not used");
    for (Note *added; (added = new_notes);) {
        Note **chain = chain_of(added->digest);
        new_notes = added->next, added->next = *chain, *chain = added;
        open_count += added->M == claimed;
    }
    pieces++, inequalities += rows_used;
}
/* A volume's first `length` bytes are pieces: each a u32 size, and a zlib stream of that size. */
static void check_volume(u64 length) {
    static u8 packed[MAX_PIECE];
    FILE *volume = fopen(file, "rb");
    REQUIRE(volume, "it cannot be read");
    for (piece_start = 0; piece_start < length;) {
        REQUIRE(fread(packed, 1, 4, volume) == 4, "the file is too short");
        uLong size = little(packed, 4), used = size, inflated = MAX_PIECE;
        REQUIRE(size <= MAX_PIECE && 4 + size <= length - piece_start, "the piece is too long");
        REQUIRE(fread(packed, 1, size, volume) == size, "the file is too short");
        REQUIRE(uncompress2(piece, &inflated, packed, &used) == Z_OK && used == size,
                "it is not one zlib stream of at most 128 MiB");
        next = piece, end = piece + inflated;
        check_piece();
        piece_start += 4 + size;
    }
    piece_start = UINT64_MAX;
    fclose(volume);
}

/* claim.json. No proof rests on how it is read: the output names what was checked. */
static char text[1 << 20];
static const char *at;
static bool eat(const char *token) {
    at += strspn(at, " \t\r\n");
    return !strncmp(at, token, strlen(token)) && (at += strlen(token));
}
static void expect(const char *what) { REQUIRE(eat(what), "no %s at byte %td", what, at - text); }
/* Whether a list or an object has an item after the first `seen` */
static bool more(int seen, const char *last) { return !eat(last) && (!seen || (expect(","), 1)); }
static void skip(int level) {
    REQUIRE(level < 100, "it is nested too deeply");
    if (eat("[")) {
        for (int i = 0; more(i, "]"); i++) skip(level + 1);
    } else if (eat("{")) {
        for (int i = 0; more(i, "}"); i++) skip(level + 1), expect(":"), skip(level + 1);
    } else if (eat("\"")) {
        while (*at && *at != '"') at += at[0] == '\\' && at[1] ? 2 : 1;
        expect("\"");
    } else if (!eat("null") && !eat("true") && !eat("false")) {
        REQUIRE(strspn(at, "-0123456789"), "a value is due at byte %td", at - text);
        at += strspn(at, "+-.0123456789Ee");
    }
}
/* Moves to the value of a key, given in its quotes. False if that is absent or null. */
static bool find(const char *key) {
    const char *value = NULL;
    at = text, expect("{");
    for (int i = 0; more(i, "}"); i++) {
        bool wanted = eat(key);
        if (!wanted) skip(0);
        expect(":");
        if (wanted) value = at;
        skip(0);
    }
    REQUIRE(eat("") && !*at, "there is more than one object");
    return value && (at = value, !eat("null"));
}
static u64 integer(const char *name, u64 least, u64 most) {
    char *stop = NULL;
    u64 value = eat("") && *at >= '0' && *at <= '9' ? strtoull(at, &stop, 10) : 0;
    REQUIRE(stop && strspn(stop, ",]} \t\r\n") && least <= value && value <= most,
            "%s must be an integer from %llu to %llu", name, least, most);
    at = stop;
    return value;
}
static u64 field(const char *key, u64 least, u64 most) {
    REQUIRE(find(key), "%s is missing", key);
    return integer(key, least, most);
}
/* The claim may come with a code, whose size bounds K from above. */
static int read_code(void) {
    bool has[MAX_WORDS] = {false};
    int size = 0;
    expect("[");
    for (int i = 0; more(i, "]"); i++) {
        int x = 0;
        REQUIRE(i < words && eat("\""), "the code is not a list of at most %d tickets", words);
        FOR(c, n) REQUIRE(*at >= '0' && *at < '0' + q, "a bad ticket"), x = x * q + *at++ - '0';
        REQUIRE(*at++ == '"', "a bad ticket");
        size += !has[x], has[x] = true;
    }
    FOR(x, words) {
        bool covered = false;
        FOR(y, words) covered |= has[y] && covers(x, y);
        REQUIRE(covered, "the code does not cover word %d", x);
    }
    return size;
}

int main(int argc, char **argv) {
    if (argc != 2 || strlen(argv[1]) > 4096) return fputs("usage: verify FOLDER\n", stderr), 2;
    snprintf(file, sizeof file, "%s/claim.json", argv[1]);
    FILE *claim = fopen(file, "rb");
    REQUIRE(claim, "it cannot be read");
    size_t length = fread(text, 1, sizeof text - 1, claim);
    REQUIRE(feof(claim) && strlen(text) == length, "it is not a text of under 1 MiB");
    fclose(claim);
    REQUIRE(find("\"app\"") && eat("\"footballpool\""), "it is not for the football pool");
    field("\"format\"", 1, 2);
    q = (int)field("\"symbols\"", 2, 4), n = (int)field("\"matches\"", 3, MAX_N);
    R = (int)field("\"radius\"", 0, INT32_MAX), words = power(q, n);
    REQUIRE(words <= 256 || words == 729, "the space is too large");
    claimed = (u32)field("\"refuted\"", 0, words - 1);
    if (find("\"part\"")) {
        expect("["), part = (u32)integer("the part", 1, UINT32_MAX);
        expect(","), parts = (u32)integer("the number of parts", part, UINT32_MAX), expect("]");
    }
    build_space();
    int code_size = find("\"code\"") ? read_code() : 0;
    REQUIRE(find("\"volumes\"") && eat("["), "there is no list of volumes");
    for (int i = 0; more(i, "]"); i++) {
        u64 volume_length = integer("a volume's length", 1, INT64_MAX);
        snprintf(file, sizeof file, "%s/pieces-%05d.bin", argv[1], i);
        check_volume(volume_length);
        snprintf(file, sizeof file, "%s/claim.json", argv[1]);
    }

    int ball = 0; /* If M balls hold fewer words than there are, the claim needs no tree. */
    FOR(x, words) ball += covers(0, x);
    if ((int)claimed * ball >= words) {
        REQUIRE(claim_started, "no tree starts from the claim");
        REQUIRE(!open_count, "%llu statements are left open", open_count);
    }
    printf("status: accepted\npieces: %llu\ninequalities: %llu\n", pieces, inequalities);
    if (parts) {
        List dealt = new_list(dealt_count, 32);
        u32 i = 0;
        for (Note *d = dealt_notes; d; d = d->next) memcpy(row(&dealt, i++), d->digest, 32);
        sort_distinct(&dealt);
        printf("part: %u/%u of size %u for K_%d(%d,%d)\ndealt:", part, parts, claimed, q, n, R);
        FOR(d, dealt.count) FOR(j, 32) printf(j ? "%02x" : " %02x", row(&dealt, d)[j]);
        drop(dealt);
        puts("\nThe size is refuted only if every part is accepted, all with this same `dealt`.");
    } else {
        printf("proved: K_%d(%d,%d) %s %d\n", q, n, R, code_size == (int)claimed + 1 ? "=" : ">=",
               (int)claimed + 1);
        if (code_size > (int)claimed + 1) printf("and: K_%d(%d,%d) <= %d\n", q, n, R, code_size);
    }
    return 0;
}
