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
 * count in each cell, and its folded table its count in each of 2q groups: the cells of row 0, then
 * the rest of each column. A line is the q blocks into which another coordinate cuts a slab, such
 * as a row or a column. Its total is their count, and its light part is that less its largest
 * block. An equivalence permutes the coordinates and the symbols of each, and so maps codes to
 * codes, slabs to slabs and lines to lines. A code is normal if
 *   1. no line has a smaller rank than row 0, where a rank is the light part, then the total;
 *   2. no image of its table under the equivalences of coordinates 0 and 1 is less, by the rank of
 *      row 0, then by the folded table as a list. Sorting the columns keeps that rank, so row 0
 *      never falls from left to right.
 * Every code is equivalent to a normal one: move a line of least rank to row 0, and take the least
 * image of the table, whose row 0 is a line of no greater rank. So only normal codes need refuting.
 *
 * That is the pair form. Older proofs are in the BLOCK FORM, and comments so marked say what
 * differs. There each cell is a group, so folding changes nothing. Blocks are ranked in place of
 * lines, and cell 0 in place of row 0. A block's rank is its count, then the sum beside it: in the
 * rest of its row and its column, in the table of its own two coordinates.
 *
 * THE PROOF is made of trees of steps. A step derives a Statement from its children, which this
 * program computes itself. The comment on each step says why a false statement has a false child.
 * A tree may leave a statement open, if a later tree starts from it. Children are deeper than their
 * parent, so no false statement is deepest. They are finitely many, so none is false, and the
 * claim, which starts a tree, is true.
 *
 * All arithmetic is in integers. Open statements are remembered by their SHA-256 digests, so the
 * proof assumes that no two of them collide. */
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
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
enum { MAX_N = 8, MAX_WORDS = 729, MAX_CELLS = 16, MAX_W = 81, MAX_ENTRIES = 877 };
enum { MAX_PIECE = 1 << 27, MAX_TABLES = 1 << 22 };
enum { OUT, IN, FREE };

typedef struct { u32 count; size_t width; u8 *bytes; } List; /* `count` rows of `width` bytes */

/* "No code of M words meets all of these fields that are set." With neither tables nor fixings, it
 * speaks only of normal codes, with exactly s words in cell 0. The claim has M alone.
 * BLOCK FORM: s says that every block holds s or more, and a table says nothing of lines. */
typedef struct {
    u32 M, depth;
    u32 s;              /* Each cell of row 0 holds s or more, and each light part (q - 1)s. */
    List roots;         /* One of these sets of s words is all that the code has in cell 0. */
    List tables;        /* One of these is its folded table, followed by a floor. Each slab of */
                        /* coordinates 2 and up holds the floor or more, and each light part L, */
                        /* the sum of that table's first q - 1 counts. */
    bool fixings;       /* It has the words marked IN, and outside cell 0 none marked OUT. */
    u8 mark[MAX_WORDS]; /* Always OUT in cell 0. Without fixings, FREE everywhere else. */
} Statement;            /* Roots come only with s, and tables or fixings only with one root. */

static bool pair_form;
static int q, n, R, words, cells, groups, w;
static u32 claimed, part, parts; /* The claim's M. For a whole claim, parts is 0. */
static char file[4200];          /* These four say where a rejection happened. */
static u64 piece_start = UINT64_MAX;
static struct { u32 M, s, depth; int letter; } step;
static u8 piece[MAX_PIECE];
static u8 *next, *end; /* What is left to read of the inflated piece */

/* ---- Errors, memory, lists and reading ---- */

static _Noreturn void reject(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "rejected: %s", file);
    if (piece_start != UINT64_MAX) fprintf(stderr, ", the piece at byte %llu", piece_start);
    if (step.letter)
        fprintf(stderr, ", step %c before its byte %td (size %d, s %d, depth %d)",
                step.letter, next - piece, (int)step.M, (int)step.s, (int)step.depth);
    fputs(": ", stderr);
    vfprintf(stderr, format, values);
    fputs("\n", stderr);
    va_end(values);
    exit(1);
}
#define REQUIRE(condition, ...) ((condition) ? (void)0 : reject(__VA_ARGS__))

static u64 held; /* The bytes that statements take. Its limit is no rule of the proof. */
static void *allocate(u64 size) {
    void *memory = (held += size) < INT32_MAX ? malloc(size + 1) : NULL;
    REQUIRE(memory, "checking needs over 2 GiB, or more memory than there is");
    return memory;
}
static void release(void *memory, u64 size) { free(memory), held -= size; }

static u8 *row(List list, u32 i) { return list.bytes + i * list.width; }
static u64 size_of(List list) { return list.count == UNSET ? 0 : (u64)list.count * list.width; }
static List new_list(u32 count, size_t width) {
    return (List){count, width, allocate((u64)count * width)};
}
static List copy(List list) {
    list.bytes = memcpy(allocate(size_of(list)), list.bytes, size_of(list));
    return list;
}
static void drop(List list) { release(list.bytes, size_of(list)); }
/* A list is filtered in place: keep() each row that stays, in order, and then set its count. */
static void keep(List list, u32 i, u32 *kept) {
    memmove(row(list, (*kept)++), row(list, i), list.width);
}
static size_t sort_width;
static int by_bytes(const void *a, const void *b) { return memcmp(a, b, sort_width); }
static List sort_distinct(List list) {
    u32 kept = 0;
    sort_width = list.width;
    qsort(list.bytes, list.count, list.width, by_bytes);
    FOR(i, list.count)
        if (!kept || by_bytes(row(list, kept - 1), row(list, i))) keep(list, i, &kept);
    return (List){kept, list.width, list.bytes};
}

/* Every read of a piece goes through take(). Integers are little-endian. */
static u8 *take(u64 size) {
    REQUIRE(size <= (u64)(end - next), "the piece ends too soon");
    return (next += size) - size;
}
static u32 little(const u8 *bytes, int size) {
    u32 value = 0;
    FOR(i, size) value |= (u32)bytes[i] << 8 * i;
    return value;
}
static u32 number(int size) { return little(take(size), size); }
static List take_list(u32 count, size_t width) {
    return (List){count, width, take(count == UNSET ? 0 : (u64)count * width)};
}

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
static List cell_maps, root_maps; /* The equivalences of coordinates 0 and 1, and of the others */

static int power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }
static int factorial(int k) { return k ? k * factorial(k - 1) : 1; }
static int group_of(int cell) { return pair_form && cell >= q ? q + cell % q : cell; }
static void fold(const u8 *table, u8 *folded) { /* No sum is above (q - 1)w <= 162. */
    memset(folded, 0, groups);
    FOR(c, cells) folded[group_of(c)] += table[c];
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
    List maps = new_list(factorial(m) * power(factorial(q), m), power(q, m));
    FOR(g, maps.count) {
        u8 order[MAX_N], renaming[MAX_N * 4];
        int rest = permutation(g, m, order);
        FOR(c, m) rest = permutation(rest, q, renaming + c * q);
        FOR(x, maps.width) row(maps, g)[x] = (u8)image_of(x, m, order, renaming);
    }
    return maps;
}

/* ---- Step R: the roots ----
 * If the roots are in different classes under the equivalences of coordinates 2 and up, and these
 * classes hold C(w, s) sets, then every set of s words of cell 0 is equivalent to a root. Such an
 * equivalence keeps the table and permutes the lines and the blocks, so a normal code stays normal.
 *
 * A class is named by its least member that holds word 0, as a bit set. The equivalences that map
 * a root to that member are as many as those that fix the root, which gives the class's size. */
static List read_roots(int s) {
    u32 count = number(4);
    REQUIRE(count != UNSET && (s > 0 || count == 1), "the list of roots is not complete");
    List roots = take_list(count, s);
    if (s == 0) return roots;
    int each = root_maps.count / w, filled[MAX_W] = {0}; /* `each` of them map a word to 0. */
    List to_zero = new_list(root_maps.count, w), names = new_list(count, 16);
    FOR(g, root_maps.count) FOR(x, w) if (row(root_maps, g)[x] == 0)
        memcpy(row(to_zero, x * each + filled[x]++), row(root_maps, g), w);
    u64 sets = 0, bit[MAX_W][2] = {{0}};
    FOR(x, w) bit[x][x / 64] = 1ULL << x % 64;
    FOR(r, count) {
        const u8 *root = row(roots, r);
        FOR(i, s) REQUIRE(root[i] < w && (!i || root[i - 1] < root[i]), "root %d is no set", r);
        u64 least[2] = {UINT64_MAX, UINT64_MAX}, fixing = 0;
        FOR(i, s) FOR(g, each) {
            const u8 *map = row(to_zero, root[i] * each + g);
            u64 set[2] = {0, 0};
            FOR(j, s) FOR(half, 2) set[half] |= bit[map[root[j]]][half];
            if (set[0] < least[0] || (set[0] == least[0] && set[1] < least[1]))
                least[0] = set[0], least[1] = set[1], fixing = 0;
            fixing += set[0] == least[0] && set[1] == least[1];
        }
        memcpy(row(names, r), least, 16);
        sets += root_maps.count / fixing;
    }
    u64 all = 1; /* C(w, s), or a number above 2^50, and so above `sets`, if that is too */
    for (int i = 1; i <= s && all <= 1ULL << 50; i++) all = all * (w - s + i) / i;
    REQUIRE(sort_distinct(names).count == count, "two roots are equivalent");
    REQUIRE(sets == all, "the list of roots is not complete");
    drop(to_zero), drop(names);
    return roots;
}

/* ---- Step T: the tables ----
 * A normal code's table has s in cell 0, at most w in each cell, and the sum M. It meets rule 2,
 * and has enough words near each cell to cover it. T lists all such tables, folded, with their
 * floors. Row 0 never falls, so L is its light part, and by rule 1 no line has a smaller one. */

enum { SCALE = 1024 }; /* A rank's two numbers are below this, and are packed into one. */
static int rank_of(const u8 *table) {
    int total = 0, largest = 0, beside = 0;
    FOR(c, q) total += table[c], largest = MAX(largest, table[c]);
    if (pair_form) return (total - largest) * SCALE + total;
    for (int i = 1; i < q; i++) beside += table[i] + table[i * q];
    return table[0] * SCALE + beside;
}
static bool meets_rule_2(const u8 *table) {
    u8 image[MAX_CELLS], own[MAX_CELLS], other[MAX_CELLS];
    fold(table, own);
    FOR(g, cell_maps.count) {
        FOR(c, cells) image[c] = table[row(cell_maps, g)[c]];
        int more = rank_of(image) - rank_of(table);
        if (more == 0) fold(image, other), more = memcmp(other, own, groups);
        if (more < 0) return false;
    }
    return true;
}
/* Cut any slab into a line. If its light part is L, then by rule 1 its total is at least that of
 * row 0. Otherwise its q - 1 lightest blocks hold L + 1 or more, and the other at least their mean.
 *
 * BLOCK FORM: by rule 1, the two slabs through any block of s words hold A or more together. Cut a
 * smallest slab, of t >= qs words, into a line. If t < q(s + 1), at least k = q(s + 1) - t of its
 * blocks have exactly s words. The q slabs across hold M words in all, each at least t, and k of
 * them at least A - t. So t is no less than the first value that passes here. */
static int floor_of(const u8 *table, int M) {
    if (pair_form) {
        int L = rank_of(table) / SCALE, total = rank_of(table) % SCALE;
        return MIN(total, (q * (L + 1) + q - 2) / (q - 1)); /* q(L + 1)/(q - 1), rounded up */
    }
    int s = table[0], A = 2 * s + rank_of(table) % SCALE, t = q * s;
    for (int k = q; k > 0 && k * MAX(A - t, t) + (q - k) * t > M; k--) t++;
    return t;
}
static int reach[MAX_CELLS][MAX_CELLS]; /* How many words of cell c any one word of cell d covers */
static u32 tables_tried;
/* Appends every such table that has `left` more words in the cells from `cell` on. */
static void fill(List *list, u8 *table, int cell, int left, int M) {
    REQUIRE(++tables_tried <= 1 << 28 && list->count < MAX_TABLES, "there are too many tables");
    /* By rule 2, no finished row ranks below row 0. */
    if (pair_form && cell % q == 0 && rank_of(table + cell - q) < rank_of(table)) return;
    FOR(c, cells) { /* Cell c must be covered, at least if the words left go where best for it. */
        int covered = 0, best = 0;
        FOR(d, cell) covered += table[d] * reach[c][d];
        for (int d = cell; d < cells; d++) best = MAX(best, reach[c][d]);
        if (covered + left * best < w) return;
    }
    if (cell < cells) {
        /* Row 0 never falls. BLOCK FORM: any cell can be moved to cell 0, so none holds less. */
        int least = pair_form && cell >= q ? 0 : table[0];
        for (int count = cell == cells - 1 ? left : least; count <= MIN(left, w); count++)
            table[cell] = (u8)count, fill(list, table, cell + 1, left - count, M);
    } else if (meets_rule_2(table)) {
        u8 *added = row(*list, list->count++);
        fold(table, added), added[groups] = (u8)floor_of(table, M);
    }
}
static List list_tables(int M, int s) {
    static struct { int M; List list; } known[MAX_W + 1]; /* Every root asks for the same list. */
    static u8 room[MAX_TABLES * (MAX_CELLS + 1)];
    if (!known[s].list.bytes || known[s].M != M) {
        List list = {0, groups + 1, room};
        u8 table[MAX_CELLS] = {(u8)s};
        tables_tried = 0, fill(&list, table, 1, M - s, M);
        drop(known[s].list), known[s].list = copy(sort_distinct(list)), known[s].M = M;
    }
    return known[s].list;
}
static bool has_tables(const Statement *st) { return st->tables.count != UNSET; }
static List *rows_of(Statement *st) { return has_tables(st) ? &st->tables : &st->roots; }

/* ---- Step L: an inequality ----
 * Let x be the 0/1 vector of a code that meets the statement with some root and table. It meets the
 * inequalities g x >= b of list_inequalities(). Their sum, with any multipliers >= 0, is G x >= B.
 * Now G x is G on the root and the words marked IN, at most max(G, 0) on FREE words, and else 0.
 * The margin is B less all these. No code has a root and a table whose margin is above 0.
 *
 * Without tables, take the table with s in each cell, folded, and the floor qs. Then L = (q - 1)s,
 * and the field s gives the same inequalities. The rest of a column is q - 1 blocks of a line, so
 * it holds L or more. A slab holds a light part, and a largest block of s or more, so qs in all.
 * BLOCK FORM: that floor is 0. */

/* Each g is a sum of words, with signs. Each b is such a sum of 1, M, s and the table's bytes. */
enum { ONE = MAX_WORDS, SIZE, LEAST, TABLE, VARIABLES = TABLE + MAX_CELLS + 1 };
static struct { int16_t sign, variable; } terms[MAX_ENTRIES][VARIABLES];
static int term_count[MAX_ENTRIES], entries; /* `entries` counts the inequalities. */

static void term(int sign, int variable) { /* of the inequality that is being listed */
    int t = term_count[entries]++;
    terms[entries][t].sign = (int16_t)sign, terms[entries][t].variable = (int16_t)variable;
}
/* Whether a cell, or a group, lies in row 0 (line 0) or in a column (lines 1 to q) */
static bool in_line(int cell, int line) { return line == 0 ? cell < q : cell % q == line - 1; }
static void list_inequalities(void) {
    FOR(y, words) { /* Each word has a coverer. */
        FOR(x, words) if (covers(x, y)) term(+1, x);
        term(+1, ONE), entries++;
    }
    FOR(j, groups) { /* Each group holds at least its count. */
        FOR(x, words) if (group_of(x / w) == j) term(+1, x);
        term(+1, TABLE + j), entries++;
    }
    /* So row 0, or a column, holds at most t, which is M less the counts outside it. Cut it into a
     * line by coordinate c. Any q - 1 of the blocks hold L or more, so -(the other) >= L - t. */
    if (pair_form) FOR(line, q + 1) for (int c = 2; c < n; c++) FOR(a, q) {
        FOR(x, words) if (in_line(x / w, line) && digit[x][c] == a) term(-1, x);
        FOR(j, q - 1) term(+1, TABLE + j);
        FOR(j, groups) if (!in_line(j, line)) term(+1, TABLE + j);
        term(-1, SIZE), entries++;
    }
    /* BLOCK FORM: in place of those, each block that is no cell holds s or more. */
    if (!pair_form) FOR(i, n) for (int j = MAX(i + 1, 2); j < n; j++) FOR(symbols, cells) {
        FOR(x, words) if (digit[x][i] * q + digit[x][j] == symbols) term(+1, x);
        term(+1, LEAST), entries++;
    }
    for (int c = 2; c < n; c++) FOR(a, q) { /* Each slab holds the floor or more. */
        FOR(x, words) if (digit[x][c] == a) term(+1, x);
        term(+1, TABLE + groups), entries++;
    }
    FOR(x, words) term(-1, x); /* There are at most M words. */
    term(-1, SIZE), entries++;
}

static const u8 *low_bytes, *high_bytes; /* of the piece's multipliers */
static u32 rows_given, rows_used;

/* A variable's weight is its coefficient in G or B. It has under 2^10 terms, and multipliers are
 * below 2^16. A margin adds under 2^10 weights, each times under 2^10, so nothing overflows. */
static void apply_inequality(Statement *st) {
    u32 left = number(4), kept = 0;
    REQUIRE(rows_used < rows_given, "the piece has too few rows of multipliers");
    size_t start = (size_t)rows_used++ * entries;
    i64 weight[VARIABLES] = {0};
    FOR(e, entries) {
        int by = low_bytes[start + e] | high_bytes[start + e] << 8;
        if (by) FOR(t, term_count[e]) weight[terms[e][t].variable] += terms[e][t].sign * by;
    }
    i64 common = weight[ONE] + weight[SIZE] * st->M + weight[LEAST] * st->s;
    FOR(x, words)
        if (st->mark[x] != OUT) common -= st->mark[x] == IN ? weight[x] : MAX(weight[x], 0);
    if (has_tables(st)) { /* The rows share the one root, or the table that stands in for none. */
        FOR(i, st->s) common -= weight[st->roots.bytes[i]];
    } else {
        FOR(c, cells) common += weight[TABLE + group_of(c)] * st->s;
        if (pair_form) common += weight[TABLE + groups] * q * st->s;
    }
    List rows = *rows_of(st);
    FOR(i, rows.count) {
        i64 margin = common;
        const u8 *bytes = row(rows, i);
        if (has_tables(st)) FOR(j, groups + 1) margin += weight[TABLE + j] * bytes[j];
        else FOR(j, st->s) margin -= weight[bytes[j]];
        if (margin <= 0) keep(rows, i, &kept);
    }
    REQUIRE(kept == left, "the inequality leaves %u, not %u", kept, left);
    rows_of(st)->count = kept;
}

/* ---- Step B: a branching ----
 * A code has the word (first child), or neither it nor any witness's image of it (second child), or
 * such an image. A witness is an equivalence that keeps row 0, and so permutes its cells and the
 * rests of the columns. It permutes the lines, and the slabs of coordinates 2 and up. It must keep
 * each table, and the marks with the root marked IN, which settle all of cell 0. So in the last
 * case its inverse gives a code that meets the statement and has the word. That code may not be
 * normal, but the children have fixings, and so speak of all codes.
 * BLOCK FORM: a witness need only map cells to cells. It permutes the blocks. */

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
    REQUIRE(!pair_form || (order[0] == 0 && renaming[0] == 0), "a witness moves row 0");
    if (has_tables(st)) FOR(c, cells) {
        int from = group_of(c), to = group_of(image_of(c * w, n, order, renaming) / w);
        FOR(i, st->tables.count)
            REQUIRE(row(st->tables, i)[from] == row(st->tables, i)[to], "a witness moves a count");
    }
    return image_of(word, n, order, renaming);
}

/* ---- Trees ---- */

typedef struct Note { struct Note *next; u32 M; u8 digest[32]; } Note;
static Note *open_notes[1 << 20]; /* The open statements, chained by the start of their digests */
static Note *new_notes, *dealt_notes; /* Those that this piece leaves open, and those dealt by D */
static u32 open_count, dealt_count;   /* These and `dealt_notes` are of the claim's size only. */
static bool claim_started;

static Note **chain_of(const u8 *digest) { return &open_notes[little(digest, 3) >> 4]; }
/* A statement's bytes are six u32 and three lists, as read_statement() takes them. */
static void note(Note **notes, const Statement *st) {
    u32 head[6] = {st->M, st->s, st->depth, st->roots.count, st->tables.count,
                   st->fixings ? (u32)words : UNSET};
    u64 roots = size_of(st->roots), tables = size_of(st->tables);
    u64 marks = st->fixings ? words : 0, size = 24 + roots + tables + marks;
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
    st.roots = take_list(head[3], st.s), st.tables = take_list(head[4], groups + 1);
    const u8 *marks = take_list(head[5], 1).bytes;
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
/* Reads the steps that prove `st`, in preorder. Each turn of the loop makes `st` the last child of
 * a step. Earlier children are proved by recursion, on their own copies of the lists. */
static void prove(Statement st, int nesting) {
    REQUIRE(nesting < 2000, "over 2,000 steps wait for a child"); /* to spare the stack */
    List own_roots = st.roots = copy(st.roots), own_tables = st.tables = copy(st.tables);
    Statement child;
    do { /* A statement whose list has no rows left is true, and has no steps. */
        int letter = *take(1);
        step.M = st.M, step.s = st.s, step.depth = st.depth;
        step.letter = letter >= 'A' && letter <= 'Z' ? letter : '?';
        bool has_roots = st.roots.count != UNSET, only_normal = !has_tables(&st) && !st.fixings;
        u32 kept = 0;
        if (letter == 'O') { /* Left open for a later piece */
            note(&new_notes, &st);
            break;
        }
        if (letter == 'D' && st.M == claimed) note(&dealt_notes, &st), dealt_count++;
        st.depth++;
        if (letter == 'S') {
            /* Let a normal code have s in cell 0. Row 0 never falls, so its light part is (q - 1)s
             * or more, and by rule 1 so is every line's. Each row then holds qs, and s <= M / q^2.
             * BLOCK FORM: by rule 1 every block holds s or more, and the cells are q^2 blocks. */
            REQUIRE(st.s == UNSET, "s is already set");
            for (st.s = 0; st.s < st.M / cells; st.s++) prove(st, nesting + 1);
        } else if (letter == 'R') {
            REQUIRE(st.s != UNSET && !has_roots, "it needs s, and no roots");
            drop(own_roots), own_roots = st.roots = copy(read_roots(st.s));
        } else if (letter == 'T') {
            REQUIRE(st.roots.count == 1 && only_normal, "it needs one root, and nothing more");
            drop(own_tables), own_tables = st.tables = copy(list_tables(st.M, st.s));
        } else if (letter == 'L') {
            REQUIRE(has_roots, "it needs roots");
            apply_inequality(&st);
        } else if (letter == 'P') { /* A code's row is in the range, or outside it. */
            List rows = *rows_of(&st);
            u32 start = number(4), stop = number(4);
            REQUIRE(has_roots && start < stop && stop <= rows.count && stop - start < rows.count,
                    "the range does not split the rows");
            child = st, *rows_of(&child) = (List){stop - start, rows.width, row(rows, start)};
            prove(child, nesting + 1);
            memmove(row(rows, start), row(rows, stop), (rows.count - stop) * rows.width);
            rows_of(&st)->count -= stop - start;
        } else if (letter == 'B') {
            u32 word = number(2), witnesses = number(2);
            REQUIRE(st.roots.count == 1, "it needs one root");
            REQUIRE(word < (u32)words && st.mark[word] == FREE, "the word is not free");
            st.fixings = true, child = st;
            FOR(i, witnesses) st.mark[image_by_witness(&child, word)] = OUT;
            st.mark[word] = OUT, child.mark[word] = IN;
            prove(child, nesting + 1);
        } else if (letter == 'D') {
            /* Part K of N keeps every Nth root, and takes the rest on trust. If all N parts deal
             * the same statements, each root of a false one is in a child in some part. */
            u32 K = number(4), N = number(4);
            REQUIRE(parts && K == part && N == parts, "it is not for the claim's part");
            REQUIRE(has_roots && only_normal, "it needs roots, and nothing more");
            FOR(i, st.roots.count) if (i % N == K - 1) keep(st.roots, i, &kept);
            st.roots.count = kept;
        } else {
            reject("there is no step %d", letter);
        }
    } while (rows_of(&st)->count > 0);
    drop(own_roots), drop(own_tables);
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
        prove(st, 0);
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
    if (field("\"format\"", 1, 2) == 2) { /* Format 1 is in the block form. */
        REQUIRE(find("\"form\""), "the form is missing");
        pair_form = eat("\"pair\"");
        REQUIRE(pair_form || eat("\"block\""), "the form must be pair or block");
    }
    q = (int)field("\"symbols\"", 2, 4), n = (int)field("\"matches\"", 3, MAX_N);
    R = (int)field("\"radius\"", 0, INT32_MAX), words = power(q, n);
    REQUIRE(words <= 256 || words == 729, "the space is too large");
    claimed = (u32)field("\"refuted\"", 0, words - 1);
    if (find("\"part\"")) {
        REQUIRE(pair_form, "the block form has no parts");
        expect("["), part = (u32)integer("the part", 1, UINT32_MAX);
        expect(","), parts = (u32)integer("the number of parts", part, UINT32_MAX), expect("]");
    }
    cells = q * q, groups = pair_form ? 2 * q : cells, w = words / cells;
    FOR(x, words) FOR(c, n) digit[x][c] = (u8)(x / power(q, n - 1 - c) % q);
    FOR(x, words) FOR(d, cells) reach[x / w][d] += covers(x, d * w);
    cell_maps = equivalences(2), root_maps = equivalences(n - 2);
    list_inequalities();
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
        REQUIRE(!open_count, "%u statements are left open", open_count);
    }
    printf("status: accepted\npieces: %llu\ninequalities: %llu\n", pieces, inequalities);
    if (parts) {
        List dealt = new_list(dealt_count, 32);
        u32 i = 0;
        for (Note *d = dealt_notes; d; d = d->next) memcpy(row(dealt, i++), d->digest, 32);
        dealt = sort_distinct(dealt);
        printf("part: %u/%u of size %u for K_%d(%d,%d)\ndealt:", part, parts, claimed, q, n, R);
        FOR(d, dealt.count) FOR(j, 32) printf(j ? "%02x" : " %02x", row(dealt, d)[j]);
        free(dealt.bytes);
        puts("\nThe size is refuted only if every part is accepted, all with this same `dealt`.");
    } else {
        printf("proved: K_%d(%d,%d) %s %d\n", q, n, R, code_size == (int)claimed + 1 ? "=" : ">=",
               (int)claimed + 1);
        if (code_size > (int)claimed + 1) printf("and: K_%d(%d,%d) <= %d\n", q, n, R, code_size);
    }
    return 0;
}
