/* A MEX plug-in for heat.m: what each part of a rod gets from all the others, summed. */
#include <math.h>

#include "mex.h"

static double radiate(const double *rod, int length)
{
    double sum = 0;
    for (int i = 0; i < length; i++)
        for (int j = 0; j < length; j++)
            sum += rod[j] / sqrt(1 + (i - j) * (i - j));
    return sum;
}

void mexFunction(int outputs, mxArray *output[], int inputs, const mxArray *input[])
{
    if (inputs != 1 || !mxIsDouble(input[0]))
        mexErrMsgTxt("it takes one vector");
    output[0] = mxCreateDoubleScalar(radiate(mxGetPr(input[0]), mxGetNumberOfElements(input[0])));
}
