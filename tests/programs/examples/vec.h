__attribute__((noipa)) static double vdot(double value)
{
        for (int i = 0; i < 2000; i++)
                value = value * 0.5 + 1;
        return value;
}
