-- One Laplacian score for each entry of the list.
CREATE OR REPLACE TEMP MACRO fs_laplacian(entries) AS fs_laplacian_lists(list(entries::DOUBLE[]));
