/* The body of maths.c, included once for each item type T. */

static T NAME(scalar)(const void *bytes)
{
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static bool NAME(is_zero)(const void *bytes)
{
    return NAME(scalar)(bytes) == 0;
}

static inline T NAME(item)(matrix m, form how, int64_t row, int64_t column)
{
    if (how == PLAIN) {
        return AT(m, row, column);
    }
    return how == TRANSPOSED ? AT(m, column, row) : CONJUGATE(AT(m, column, row));
}

static void NAME(gemm)(const operands *in)
{
    T alpha = NAME(scalar)(in->alpha), beta = NAME(scalar)(in->beta);
    matrix a = in->a, b = in->b, c = in->c;
    form form_a = in->form_a;
    int64_t inner = alpha == 0 ? 0 : form_a == PLAIN ? a.columns : a.rows;
    for (int64_t j = 0; j < c.columns && c.rows; j++) {
        for (int64_t i = 0; i < c.rows; i++) {
            AT(c, i, j) = beta == 0 ? 0 : beta * AT(c, i, j);
        }
        for (int64_t k = 0; k < inner; k++) {
            T factor = alpha * NAME(item)(b, in->form_b, k, j);
            for (int64_t i = 0; i < c.rows; i++) {
                AT(c, i, j) += NAME(item)(a, form_a, i, k) * factor;
            }
        }
    }
}

static void NAME(geam)(const operands *in)
{
    T alpha = NAME(scalar)(in->alpha), beta = NAME(scalar)(in->beta);
    for (int64_t j = 0; j < in->c.columns; j++) {
        for (int64_t i = 0; i < in->c.rows; i++) {
            T sum = alpha == 0 ? 0 : alpha * NAME(item)(in->a, in->form_a, i, j);
            AT(in->c, i, j) = beta == 0 ? sum : sum + beta * NAME(item)(in->b, in->form_b, i, j);
        }
    }
}

static void NAME(trsm)(const operands *in)
{
    T alpha = NAME(scalar)(in->alpha);
    for (int64_t j = 0; j < in->c.columns; j++) {
        for (int64_t i = 0; i < in->c.rows; i++) {
            T sum = alpha * AT(in->c, i, j);
            for (int64_t k = 0; k < i; k++) {
                sum -= NAME(item)(in->a, in->form_a, i, k) * AT(in->c, k, j);
            }
            AT(in->c, i, j) = sum / NAME(item)(in->a, in->form_a, i, i);
        }
    }
}

static void NAME(swap_rows)(matrix m, int64_t first, int64_t second)
{
    for (int64_t j = 0; j < m.columns; j++) {
        T kept = AT(m, first, j);
        AT(m, first, j) = AT(m, second, j);
        AT(m, second, j) = kept;
    }
}

static double NAME(magnitude)(T value)
{
    return fabs(creal(value)) + fabs(cimag(value));
}

static int NAME(getrf)(matrix a, int64_t *pivots)
{
    int info = 0;
    for (int64_t k = 0; k < a.rows && k < a.columns; k++) {
        int64_t best = k;
        for (int64_t i = k + 1; i < a.rows; i++) {
            best = NAME(magnitude)(AT(a, i, k)) > NAME(magnitude)(AT(a, best, k)) ? i : best;
        }
        pivots[k] = best + 1;
        if (AT(a, best, k) == 0) {
            info = info ? info : (int)k + 1;
            continue;
        }
        NAME(swap_rows)(a, k, best);
        for (int64_t i = k + 1; i < a.rows; i++) {
            AT(a, i, k) /= AT(a, k, k);
        }
        for (int64_t j = k + 1; j < a.columns; j++) {
            T factor = AT(a, k, j);
            for (int64_t i = k + 1; i < a.rows; i++) {
                AT(a, i, j) -= AT(a, i, k) * factor;
            }
        }
    }
    return info;
}

/* Solves with op(a)'s lower triangle, then with its upper. L has the unit diagonal, and is the
 * first of the two unless `a` is transposed. */
static void NAME(substitute)(matrix a, form how, T *x)
{
    for (int64_t k = 0; k < a.rows; k++) {
        x[k] = how == PLAIN ? x[k] : x[k] / NAME(item)(a, how, k, k);
        for (int64_t i = k + 1; i < a.rows; i++) {
            x[i] -= NAME(item)(a, how, i, k) * x[k];
        }
    }
    for (int64_t k = a.rows - 1; k >= 0; k--) {
        x[k] = how == PLAIN ? x[k] / AT(a, k, k) : x[k];
        for (int64_t i = 0; i < k; i++) {
            x[i] -= NAME(item)(a, how, i, k) * x[k];
        }
    }
}

static void NAME(getrs)(matrix a, form how, const int64_t *pivots, matrix b)
{
    for (int64_t k = 0; how == PLAIN && k < a.rows; k++) {
        NAME(swap_rows)(b, k, pivots[k] - 1);
    }
    for (int64_t j = 0; j < b.columns && b.rows; j++) {
        NAME(substitute)(a, how, &AT(b, 0, j));
    }
    for (int64_t k = a.rows - 1; how != PLAIN && k >= 0; k--) {
        NAME(swap_rows)(b, k, pivots[k] - 1);
    }
}

/* The upper triangle, transposed, is the lower one of the conjugate, so one loop serves both. */
static int NAME(potrf)(matrix a, bool upper)
{
    T *data = a.data;
    int64_t down = upper ? a.leading : 1, across = upper ? 1 : a.leading;
    for (int64_t k = 0; k < a.rows; k++) {
        T *column = data + k * across;
        double diagonal = creal(column[k * down]);
        if (!(diagonal > 0)) {
            return (int)k + 1;
        }
        column[k * down] = (T)sqrt(diagonal);
        for (int64_t i = k + 1; i < a.rows; i++) {
            column[i * down] /= column[k * down];
        }
        for (int64_t j = k + 1; j < a.rows; j++) {
            T factor = CONJUGATE(column[j * down]);
            for (int64_t i = j; i < a.rows; i++) {
                data[i * down + j * across] -= column[i * down] * factor;
            }
        }
    }
    return 0;
}

static const maths NAME(maths) = {NAME(is_zero), NAME(gemm),  NAME(geam), NAME(trsm),
                                  NAME(getrf),   NAME(getrs), NAME(potrf)};

#undef T
#undef NAME
