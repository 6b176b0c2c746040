#include "state/fixture.h"

int main(void)
{
    return run_store_tests() + run_model_tests() + run_fault_tests() + run_check_tests() +
               run_rewrite_tests() + run_folder_tests() >
           0;
}
