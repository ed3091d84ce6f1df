/* The mean brightness of a made-up film, after a blur along its rows.
 * Usage: film [SCENES] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 1000, HEIGHT = 250, PIXELS = WIDTH * HEIGHT, FRAMES = 100, SHADES = 16384 };

float *read_frame(int number)
{
    float *frame = malloc(PIXELS * sizeof *frame);
    for (int i = 0; i < PIXELS; i++)
        frame[i] = (i + number) % SHADES;
    return frame;
}

void count_shades(const float *row, int *histogram)
{
    float *padded = calloc(WIDTH + 2, sizeof *padded);
    memcpy(padded + 1, row, WIDTH * sizeof *row);
    for (int x = 1; x <= WIDTH; x++)
        histogram[(int)(padded[x - 1] + padded[x] + padded[x + 1]) / 3]++;
    free(padded);
}

double brightness(const float *frame)
{
    int *histogram = calloc(SHADES, sizeof *histogram);
    for (int y = 0; y < HEIGHT; y++)
        count_shades(frame + y * WIDTH, histogram);

    double sum = 0;
    for (int shade = 0; shade < SHADES; shade++)
        sum += (double)shade * histogram[shade];
    return sum / PIXELS;
}

int main(int argc, char **argv)
{
    int scenes = argc > 1 ? atoi(argv[1]) : 3;
    double sum = 0;
    for (int scene = 0; scene < scenes; scene++) {
        float *frames[FRAMES];
        for (int i = 0; i < FRAMES; i++)
            frames[i] = read_frame(scene * FRAMES + i);
        for (int i = 0; i < FRAMES; i++) {
            sum += brightness(frames[i]);
            free(frames[i]);
        }
    }
    printf("mean brightness: %.1f\n", sum / (scenes * FRAMES));
}
