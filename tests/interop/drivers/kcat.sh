# The drivers' command line for kcat, which has only `produce` and `consume`. The first argument is kcat.
kcat=$1 command=$2
shift 2
for argument; do
    shift
    case $argument in
        topic=*) topic=${argument#*=} ;;
        group=*) group=${argument#*=} ;;
        *) set -- "$@" -X "$argument" ;;
    esac
done

# Without -E, kcat exits when a broker does.
case $command in
    produce) exec "$kcat" "$@" -E -P -t "$topic" -K : -z lz4 -X enable.idempotence=true ;;
    consume) exec "$kcat" "$@" -E -u -f '%k:%s\n' -X auto.offset.reset=earliest \
        -X auto.commit.interval.ms=200 -G "$group" "$topic" ;;
    *) exit 2 ;;
esac
