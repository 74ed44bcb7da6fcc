# shellcheck shell=bash disable=SC2016
# Each function whose name begins with `case_` runs in an empty directory, once with the real Slurm
# and once with pilot. What it prints, and the files that it leaves, must agree.

submit() { sbatch --parsable "$@"; }
poll() { until "$@"; do sleep 0.1; done; }
status_of() {
    "$@" 2>/dev/null
    echo "status $?"
}

is_out_of_queue() { [ -z "$(squeue -h -j "$1,$1")" ]; }
ended() { poll is_out_of_queue "$1"; }
is_in_state() { squeue -h -j "$1" -o '%t %r' | grep -q "$2"; }
reaches() { poll is_in_state "$@"; }
# Slurm's database lags behind its queue, and calls a job `allocation` until it knows its name.
is_accounted() {
    local states
    states=$(sacct -n -j "$1" -o state,jobname)
    [[ $states && $states != *PENDING* && $states != *RUNNING* && $states != *allocation* ]]
}
accounted() { ended "$1" && poll is_accounted "$1"; }

script() { printf '%s\n' '#!/bin/bash' "$@" >job.sh; }
variables() { echo "for name in $*; do echo \"\$name=\$(printenv SLURM_\$name)\"; done"; }

# sbatch

case_script_from_a_file_with_arguments() {
    script 'printf "[%s]" "$@"' 'echo error >&2'
    sbatch --wait job.sh 'a b' '' '{}' '{1}' --time
}

case_script_from_stdin() {
    printf '#!/bin/sh\n#SBATCH -o one\necho first\n' | sbatch -W
    printf '#!/bin/sh\n#SBATCH -o two\necho $SLURM_JOB_NAME $1\n' | sbatch -W /dev/stdin word
}

case_script_is_copied_at_submission() {
    script 'echo first'
    id=$(submit --hold job.sh)
    script 'echo second'
    rm job.sh
    scontrol release "$id"
    ended "$id"
}

case_interpreter_with_an_argument() {
    printf '#!/bin/bash -e\nfalse\necho reached\n' >job.sh
    status_of sbatch -W job.sh
    printf '#!/usr/bin/env perl\nprint "perl $ARGV[0]\\n";\n' >job.sh
    sbatch -W -Q job.sh word
}

case_directives() {
    script '' '#SBATCH --job-name="two words"  # a comment' '# prose' '' "#SBATCH -c2 -o 'a#b'" \
        '##SBATCH -c 3' ' #SBATCH -c 4' '#SBATCH --mem 100#remark' \
        "$(variables JOB_NAME CPUS_PER_TASK MEM_PER_NODE)" '#SBATCH -c 5'
    sbatch -W job.sh
}

case_invisible_characters_end_the_directives() {
    for hidden in $'\e[0m' $'\xc2\xa0' $'\xef\xbb\xbf'; do
        script '#SBATCH -e /dev/null' "$hidden#SBATCH -J named" '#SBATCH -c2' \
            "$(variables JOB_NAME CPUS_PER_TASK)"
        sbatch -W job.sh
    done
}

case_command_line_over_variables_over_directives() {
    script '#SBATCH -J script -o script.out --mem=10' "$(variables JOB_NAME MEM_PER_NODE)"
    SBATCH_JOB_NAME=variable SBATCH_MEM_PER_NODE=20 sbatch -W --job=line job.sh
}

case_exit_status_of_wait() {
    status_of sbatch -W --wrap 'exit 3'
    status_of sbatch -W --wrap 'kill -9 $$'
    status_of sbatch -W -a 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID % 3))'
}

case_refusals() {
    echo 'echo no interpreter' >bare
    printf '#!/bin/sh\r\ntrue\r\n' >dos
    script '#SBATCH --time = 5' true
    for words in bare dos job.sh missing /dev/null --bogus '-t x bare' '--mem=1.5G bare' \
        '--wrap true bare' '-a 3-1 --wrap true' '-d bogus:1 --wrap true' \
        '--mem=900G --wrap true' '--gres=bogus:1 --wrap true' '--signal=NOPE --wrap true'; do
        echo -n "$words: "
        # shellcheck disable=SC2086
        status_of sbatch $words
    done
}

case_paths() {
    sbatch -W -J 'na{m}e' -o 'o-%x-%j-%J-%A-%a-%N-%n-%2t-%s-%u-%%-%q-{}' -e 'e-%10j' \
        --wrap 'echo out; echo error >&2'
    sbatch -W -o 'plain-\%j' --wrap 'echo out'
    sbatch -W -e only-errors --wrap 'echo out; echo error >&2'
    sbatch -W -o /dev/null --wrap 'echo out; echo error >&2'
}

case_open_mode() {
    echo old | tee appended >truncated
    sbatch -W -o appended --open-mode=append --wrap 'echo new'
    sbatch -W -o truncated --wrap 'echo new'
}

case_directory_and_input() {
    mkdir inner
    echo words >inner/in
    sbatch -W -D inner -i in -o out --wrap 'pwd; echo $SLURM_SUBMIT_DIR; cat'
    echo unseen | sbatch -W --wrap cat
}

case_export() {
    export KEPT=1 OTHER=2
    for list in ALL NONE KEPT,NEW=3 'ALL,NEW={}' 'ALL,NEW="a,b",OTHER=4'; do
        sbatch -W -o out --open-mode=append --export="$list" --wrap 'echo "$KEPT/$OTHER/$NEW"'
    done
}

case_variables_of_a_plain_job() {
    sbatch -W -A lab --wrap "$(variables JOB_ID JOBID JOB_NAME JOB_USER JOB_UID JOB_ACCOUNT JOB_QOS \
        JOB_PARTITION JOB_NODELIST JOB_NUM_NODES NNODES SUBMIT_DIR SUBMIT_HOST CPUS_ON_NODE \
        CPUS_PER_TASK ARRAY_JOB_ID ARRAY_TASK_ID PROCID LOCALID NODEID TASKS_PER_NODE)"
}

case_variables_of_a_job_on_two_nodes() {
    sbatch -W -N2 --ntasks-per-node=2 -c2 --mem-per-cpu=10 --wrap "$(variables NTASKS NPROCS \
        NTASKS_PER_NODE JOB_NUM_NODES JOB_NODELIST CPUS_ON_NODE CPUS_PER_TASK JOB_CPUS_PER_NODE \
        TASKS_PER_NODE MEM_PER_CPU); scontrol show hostnames"
}

case_variables_of_a_step() {
    sbatch -W -n2 -N1 --ntasks-per-node=2 --mem=0 --wrap "$(variables MEM_PER_NODE)
        srun -n1 --ntasks-per-node=1 printenv SLURM_NTASKS_PER_NODE"
}

case_exclusive() {
    sbatch -W --exclusive -N1 --ntasks-per-node=1 --wrap "$(variables CPUS_ON_NODE NTASKS)"
    sbatch -W --exclusive -N2 -c2 --wrap "$(variables TASKS_PER_NODE); srun echo one on each"
}

case_array() {
    sbatch -W -a 1-7:3 --wrap "$(variables ARRAY_JOB_ID ARRAY_TASK_ID ARRAY_TASK_COUNT \
        ARRAY_TASK_MIN ARRAY_TASK_MAX ARRAY_TASK_STEP)"
    sbatch -W -a 0,08%1 -o 'padded-%3a' --wrap 'echo $SLURM_ARRAY_TASK_ID'
}

case_elements_have_ids_of_their_own() {
    sbatch -W -Q -a 1-3 -o 'own-%j' --wrap 'echo own-$SLURM_JOB_ID'
    for file in own-*; do [ "$(cat "$file")" = "$file" ] && echo alike && rm "$file"; done
}

case_elements_share_a_file() {
    sbatch -W -a 1-3%1 -o shared --open-mode=append --wrap 'echo line'
}

case_dependencies() {
    good=$(submit -H -o /dev/null --wrap 'echo good >>log')
    bad=$(submit -o /dev/null -d "afterok:$good" --wrap 'echo bad >>log; exit 1')
    mend=$(submit -o /dev/null -d "afternotok:$bad" --wrap 'echo mend >>log')
    last=$(submit -o /dev/null -d "afterany:$bad:$mend,after:$good" --wrap 'echo last >>log')
    reaches "$last" Dependency
    squeue -h -j "$good,$last" -S i -o '%t %r'
    scontrol release "$good"
    ended "$last"
}

case_aftercorr() {
    first=$(submit -a 1-2 -o /dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >in$SLURM_ARRAY_TASK_ID')
    sbatch -W -a 1-2 -d "aftercorr:$first" -o 'out%a' --wrap 'cat in$SLURM_ARRAY_TASK_ID'
}

case_singleton() {
    first=$(submit -J single -o /dev/null --wrap 'until [ -e go ]; do sleep 0.1; done; echo 1 >>log')
    reaches "$first" '^R'
    second=$(submit -J single -d singleton -o /dev/null --wrap 'echo 2 >>log')
    reaches "$second" Dependency
    touch go
    ended "$second"
}

case_a_job_submits_a_job() {
    sbatch -W -o outer --wrap 'sbatch -W -J inner -o inner --wrap "echo \$SLURM_JOB_NAME"'
}

# srun

case_srun_takes_the_shape_of_its_job() {
    script '#SBATCH -N2 -n4' 'echo once' 'srun -l printenv SLURM_PROCID | sort' \
        'srun -n1 -N1 sh -c "exit 4" 2>/dev/null; echo $?' 'srun -o "rank-%j.%s-%t" echo rank'
    sbatch -W job.sh
}

case_srun_in_an_uneven_job() {
    sbatch -W -N3 -n4 --wrap "$(variables NTASKS TASKS_PER_NODE); srun printenv SLURM_NODEID | sort"
}

case_srun_waits_after_the_first_exit() {
    script '#SBATCH -N2 -n2' 'srun --wait=60 true; echo $?' \
        "srun --wait=1 sh -c '[ \$SLURM_PROCID = 0 ] || exec sleep 600' 2>/dev/null; echo \$?"
    sbatch -W -e /dev/null job.sh
}

case_srun_with_several_programs() {
    printf '%s\n' '# a comment' "3,0-1 echo first %t:%o 'a  b' \$HOME" '' '2 printenv SLURM_PROCID' \
        '* echo rest %t' >programs
    sbatch -W -n5 --wrap 'srun -l --multi-prog programs | sort'
}

case_srun_outside_a_job() {
    srun -n3 -l printenv SLURM_NTASKS | sort
    echo words | srun cat
    status_of srun sh -c 'exit 5'
    srun -J named -o out printenv SLURM_JOB_NAME
}

# squeue, sacct, scancel and scontrol

case_squeue() {
    runs=$(submit -J queued -t 90 -c2 --mem-per-cpu=10 -o /dev/null --wrap 'sleep 600')
    held=$(submit -J queued -H -a 0-5,9%2 -t 2-3 --mem=2G --comment=note --wrap true)
    reaches "$runs" '^R'
    squeue -n queued
    squeue -hrn queued -u"$USER" --states=PD,CF,RF -o '%i %t'
    squeue --noheader --job "$runs,$held" --format='%i|%F|%K|%T|%r|%u|%D|%C|%l|%m|%k|%.4j|%8j|%Z|%B'
    squeue -O JobArrayID:30,StateCompact,Reason,name:.8,state:'|' -t all --me -n queued
    squeue -h -j "${held}_3" -o %i
    squeue '-o "%u"' -h -n queued
    scancel -n queued
    ended "$runs,$held"
    squeue -j "$runs"
    squeue -h -j "$runs" -t all -o '%T %t'
}

case_element_beyond_the_limit() {
    id=$(submit -a 1-3%1 -o /dev/null --wrap 'sleep 600')
    reaches "$id" '^R'
    reaches "$id" JobArrayTaskLimit
    squeue -h -j "${id}_3" -o '%i %r'
    scancel "$id"
}

case_unknown_jobs() {
    status_of squeue -j 999
    status_of squeue -h --jobs=999,999
    status_of scontrol show job 999
    status_of sacct -n -j 999
    status_of scancel 999
    status_of scancel -s USR1 999
    status_of scancel x
    status_of scancel
    status_of scontrol requeue 999
    status_of squeue -t bogus
    status_of sacct -o bogus
}

case_sacct() {
    ids=$(submit -J a-rather-long-name -c2 -t 5 --mem=100 --wrap true)
    ids+=,$(submit --wrap 'exit 3')
    ids+=,$(submit -o /dev/null --wrap 'kill -9 $$')
    for id in ${ids//,/ }; do accounted "$id"; done
    sacct -X -j "$ids"
    sacct -P -j "$ids" -o jobid,JobIDRaw,jobname,state,exitcode,nodelist,nnodes,ncpus,user,account
    sacct -nXp -j "${ids%%,*}" --format=timelimit,reqmem,workdir,submit,start,end,elapsed,reason
    sacct -X --noheader --format=state%20,exitcode%-6,jobname%5 --job "$ids"
    sacct -XnP --name a-rather-long-name --starttime now-1hour --endtime now --clusters all -o state
}

case_sacct_of_an_array() {
    id=$(submit -a 1-2 -o /dev/null --wrap 'exit $SLURM_ARRAY_TASK_ID')
    accounted "${id}_1"
    accounted "${id}_2"
    sacct -nP -b -j "$id" | sort
    sacct -nPX -b -j "${id}_2"
}

case_scancel() {
    # Slurm signals a shell's children first, so a shell that waits may exit before its own signal.
    runs=$(submit -o /dev/null --wrap 'touch started; exec sleep 600')
    held=$(submit -H -a 1-5 --wrap true)
    poll test -e started
    scancel "${held}_2" "${held}_[4-5]"
    squeue -h -j "$held" -o %i
    scancel --state=PENDING "$runs" "$held"
    squeue -h -j "$runs,$held" -o %t
    scancel "$runs"
    accounted "$runs"
    sacct -nP -b -j "$runs"
    status_of scancel "$runs"
}

case_signal_to_the_script() {
    script 'trap "echo caught; exit 0" USR1' 'touch started' 'while :; do sleep 0.1; done'
    id=$(submit job.sh)
    poll test -e started
    scancel --batch "$id" --signal USR1
    ended "$id"
}

case_signal_to_the_steps() {
    script 'trap "echo script" USR1' \
        "srun bash -c 'trap \"echo step; exit 0\" USR1; touch started; while :; do sleep 0.1; done 2>&-'"
    id=$(submit job.sh)
    poll test -e started
    scancel -s USR1 "$id"
    ended "$id"
}

case_scontrol_show_job() {
    script true
    id=$(submit -H -J shown -t 1:30:00 -n2 -N1 -c2 -e errors job.sh)
    for key in JobId JobName JobState Reason Requeue Restarts ExitCode TimeLimit NumCPUs NumTasks \
        CPUs/Task StartTime Command WorkDir StdOut StdErr; do
        scontrol show jobid -dd "$id" | grep -o "\b$key=[^ ]*"
    done
    scontrol -o show job "$id" | wc -l
    scancel "$id"
}

case_hold_and_release() {
    first=$(submit -H --wrap true)
    id=$(submit -d "$first" --wrap 'echo ran')
    scontrol uhold "$id"
    squeue -h -j "$id" -o %r
    scontrol release "$first,$id"
    ended "$id"
}

case_host_lists() {
    scontrol show hostnames 'a[08-10],b'
    scontrol show hostlist a1,a2,a3,a5,b,c09,c10
    scontrol show hostlistsorted a10,a9,a1
}

# sinfo and sacctmgr

case_sinfo() {
    sinfo -p batch -o '%P %l %p %c %G %a'
    sinfo -o %P | grep -c '\*$'
    sinfo | head -1
}

case_sacctmgr() {
    sacctmgr -n -s list user "$USER" format=account%20 | grep lab
    sacctmgr -s list user "$USER" format=account,user | head -3
}
