int shared_step(int value)
{
        switch (value) {
        case 1:
                return 7;
        case 2:
                return 9;
        case 3:
                return 4;
        default:
                return value;
        }
}
