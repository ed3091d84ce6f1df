// The mean distance from each of some random points to its nearest neighbour.
// Usage: nearest [POINTS]
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

using Point = std::vector<double>;

double squared_distance(Point a, Point b)
{
    double sum = 0;
    for (size_t k = 0; k < a.size(); k++)
        sum += (a[k] - b[k]) * (a[k] - b[k]);
    return sum;
}

double nearest(const std::vector<Point> &points, size_t i)
{
    double best = INFINITY;
    for (size_t j = 0; j < points.size(); j++)
        if (j != i)
            best = std::min(best, squared_distance(points[i], points[j]));
    return std::sqrt(best);
}

int main(int argc, char **argv)
{
    std::vector<Point> points(argc > 1 ? std::atoi(argv[1]) : 5000, Point(8));
    for (Point &point : points)
        std::generate(point.begin(), point.end(), drand48);

    double sum = 0;
    for (size_t i = 0; i < points.size(); i++)
        sum += nearest(points, i);
    std::printf("mean distance: %.4f\n", sum / points.size());
}
